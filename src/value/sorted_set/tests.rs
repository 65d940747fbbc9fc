use std::collections::HashSet;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;

use super::*;
use crate::value::testing::{parts_of, reloaded};

type Model = Vec<(f64, Vec<u8>)>;

fn random_score(rng: &mut Rng) -> f64 {
    match rng.u8(..8) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, -0.0, 5e-324, f64::MIN][rng.usize(..5)],
        1 | 2 => rng.f64() * 40.0 - 20.0,
        _ => rng.i8(-20..20).into(),
    }
}

fn random_bound(rng: &mut Rng) -> Bound<f64> {
    let score = random_score(rng);
    [Bound::Included(score), Bound::Excluded(score), Bound::Unbounded][rng.usize(..3)]
}

fn numbered(len: usize, score: impl Fn(usize) -> f64) -> SortedSet {
    let members: Vec<_> = (0..len).map(|n| format!("member:{n:05}")).collect();
    let elements = members.iter().enumerate().map(|(n, member)| (member.as_bytes(), score(n)));
    SortedSet::from_elements(elements.collect(), &Encodings::default()).unwrap()
}

fn assert_matches(set: &SortedSet, model: &Model, rng: &mut Rng, seed: u64) {
    let expected = model.iter().map(|(score, member)| (member.as_slice(), *score));
    assert!(set.view().iter().eq(expected.clone()), "seed {seed}");
    assert!(set.view().iter().rev().eq(expected.clone().rev()), "seed {seed}");
    let scores = (random_bound(rng), random_bound(rng));
    let in_range = set.view().range(set.view().ranks_by_score(scores.0, scores.1));
    assert!(
        in_range.eq(expected.clone().filter(|(_, score)| scores.contains(score))),
        "seed {seed}"
    );
    match set {
        Owned::Packed(bytes) => assert_eq!(packed::check(bytes), Ok(()), "seed {seed}"),
        Owned::Paged(paged) => {
            assert!(View::Paged(&reloaded(&**paged)).iter().eq(expected), "seed {seed}")
        }
    }
}

#[test]
fn a_set_and_its_clones_match_a_model_through_both_forms() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (mut set, mut model, mut clones) = (SortedSet::default(), Model::new(), Vec::new());
        for step in 0..3000 {
            let number = rng.usize(..400);
            let member = number.to_string().repeat(number % [7, 30, 120][seed as usize % 3]);
            let rank = model.iter().position(|(_, known)| known == member.as_bytes());
            let old = rank.map(|rank| model.remove(rank).0);
            assert_eq!(set.view().rank(member.as_bytes()), rank.zip(old), "seed {seed}");
            if rng.u8(..8) < if step % 1500 < 900 { 7 } else { 1 } {
                let new = (random_score(&mut rng), member.into_bytes());
                let added = set.upsert(&new.1, &Encodings::default(), |seen| {
                    assert_eq!(seen, old, "seed {seed}");
                    Some(new.0)
                });
                assert_eq!(added, old.is_none(), "seed {seed}");
                model.insert(model.partition_point(|known| *known < new), new);
            } else {
                assert_eq!(set.remove(member.as_bytes()), old.is_some(), "seed {seed}");
                let start = rng.usize(..=model.len());
                let ranks = start..model.len().min(start + rng.usize(..3));
                set.remove_range(ranks.clone());
                model.drain(ranks);
            }
            if step % 50 == 0 {
                clones.push((set.clone(), model.clone()));
            }
        }
        clones.iter().for_each(|(set, model)| assert_matches(set, model, &mut rng, seed));
        assert!(clones.iter().any(|(set, _)| matches!(set, Owned::Paged(_))), "seed {seed}");
    }
}

#[test]
fn a_shrunken_set_is_packed_again_but_still_reported_as_a_skiplist() {
    assert_eq!(PagedSortedSet::encoding(numbered(128, |_| 0.0).view()), "listpack");
    let mut set = numbered(129, |_| 0.0);
    set.remove_range(1..129);
    set.upsert(b"member:00000", &Encodings::default(), |_| Some(1.0));
    assert!(matches!(set, Owned::Packed(_)));
    assert_eq!(PagedSortedSet::encoding(set.view()), "skiplist");
}

#[test]
fn member_ranges_are_found_whenever_members_are_in_order() {
    use LexBound::*;
    for set in [numbered(50, |_| 0.0), numbered(500, |_| 7.0), numbered(500, |n| n as f64)] {
        let (len, ten, twenty) = (set.view().len(), b"member:00010", b"member:00020");
        for (min, max, expected) in [
            (BeforeAll, AfterAll, 0..len),
            (Included(ten), Included(twenty), 10..21),
            (Excluded(ten), Excluded(twenty), 11..20),
            (Excluded(b"member:0001"), Included(b"z"), 10..len),
            (Included(twenty), Included(ten), 0..0),
            (AfterAll, AfterAll, 0..0),
        ] {
            for reverse in [false, true] {
                assert!(set.view().ranks_by_member(min, max, reverse).eq(expected.clone()));
            }
        }
    }
}

#[test]
fn a_scan_sees_every_member_while_scores_change() {
    let (mut set, mut seen, mut cursor) = (numbered(2000, |n| n as f64), HashSet::new(), 0);
    for round in 0.. {
        cursor = set.view().scan(cursor, 10, |(member, _)| _ = seen.insert(member.to_vec()));
        let last = set.view().get(1999).unwrap().0.to_vec();
        set.upsert(&last, &Encodings::default(), |_| Some(-f64::from(round)));
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen.len(), 2000);
}

#[test]
fn damaged_bytes_are_refused_or_give_a_consistent_set() {
    let Owned::Packed(small) = numbered(20, |n| n as f64 / 3.0) else { panic!("not packed") };
    let Owned::Paged(large) = numbered(130, |n| n as f64) else { panic!("not paged") };
    let (large, mut rng) = (parts_of(&*large).concat(), Rng::with_seed(1));
    for round in 0..1500 {
        let mut bytes = if round % 4 == 0 { large.clone() } else { small.clone() };
        let at = rng.usize(..bytes.len());
        if rng.u8(..8) == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << rng.u8(..8)
        }
        let set = match round % 4 {
            0 => PagedSortedSet::read(&mut [bytes].iter()).map(|paged| Owned::Paged(paged.into())),
            _ => packed::check(&bytes).map(|()| Owned::Packed(bytes)),
        };
        let Ok(set) = set else { continue };
        for (rank, (member, score)) in set.view().iter().enumerate() {
            assert_eq!(set.view().rank(member), Some((rank, score)), "round {round}");
        }
    }
}

#[test]
fn an_element_of_a_large_set_takes_under_45_bytes() {
    let (mut set, mut rng) = (SortedSet::default(), Rng::with_seed(1));
    for n in 0..1000 {
        let score = rng.u32(..100_000).into();
        set.upsert(format!("member:{n:05}").as_bytes(), &Encodings::default(), |_| Some(score));
    }
    let Owned::Paged(paged) = set else { panic!("not paged") };
    assert!(paged.heap_bytes() < 45 * 1000, "{} bytes", paged.heap_bytes());
}
