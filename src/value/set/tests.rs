use std::collections::BTreeSet;

use super::*;
use crate::value::testing::{mutations, parts_of, reloaded};

fn set_of(members: &[&str], limits: &Encodings) -> Set {
    let mut set = Set::default();
    members.iter().for_each(|member| assert!(set.add(member.as_bytes(), limits)));
    set
}

fn listed(set: &Set) -> Vec<Vec<u8>> {
    set.view().iter().map(|member| member.to_vec()).collect()
}

fn assert_matches(set: &Set, model: &BTreeSet<Vec<u8>>, seed: u64) {
    let mut members = listed(set);
    members.sort();
    assert!(members.iter().eq(model), "seed {seed}");
    assert_eq!(set.view().len(), model.len(), "seed {seed}");
    assert!(model.iter().all(|member| set.view().contains(member)), "seed {seed}");
}

#[test]
fn a_set_its_clones_and_its_stored_form_follow_a_model() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut limits = Encodings::default();
        if seed >= 2 {
            (limits.set_max_intset_entries, limits.set_max_listpack_entries) = (9999, 9999);
        }
        let member = |n: i64| match seed % 2 {
            0 => (n * n * n).wrapping_shl(n as u32 % 40).to_string().into_bytes(),
            _ => format!("{n:0width$}", width = n as usize % 60).into_bytes(),
        };
        let size = if seed == 2 { 1500 } else { 400 };
        let (mut set, mut model, mut clones) = (Set::default(), BTreeSet::new(), Vec::new());
        for (steps, add_percent) in [(20, 90), (size * 5, 95), (size * 6, 1), (50, 70)] {
            for _ in 0..steps {
                let member = member(rng.i64(-size..size));
                if rng.u8(..100) < add_percent {
                    assert_eq!(set.add(&member, &limits), model.insert(member), "seed {seed}");
                } else {
                    assert_eq!(set.remove(&member), model.remove(&member), "seed {seed}");
                }
            }
            clones.push((set.clone(), model.clone()));
        }
        assert!(matches!(clones[1].0, Set::Paged(_)), "seed {seed}");
        for (mut set, mut model) in clones {
            assert_matches(&set, &model, seed);
            let encoding = set.view().encoding();
            match &mut set {
                Set::Packed(bytes) => PagedSet::check_packed(bytes).unwrap(),
                Set::Paged(paged) => **paged = reloaded(paged),
            }
            assert_matches(&set, &model, seed);
            while model.len() > 3 {
                assert!(set.remove(&model.pop_first().unwrap()), "seed {seed}");
            }
            assert!(matches!(set, Set::Packed(_)), "seed {seed}");
            assert_eq!(set.view().encoding(), encoding, "seed {seed}");
            assert_matches(&set, &model, seed);
        }
    }
}

#[test]
fn an_intset_stays_sorted_as_its_integers_widen() {
    let [min, max] = [i64::MIN, i64::MAX].map(|number| number.to_string());
    let set = set_of(&["127", "-128", "128", "-129", "0", &max, &min], &Encodings::default());
    let sorted = [&min, "-129", "-128", "0", "127", "128", &max];
    assert_eq!(listed(&set), sorted.map(str::as_bytes));
}

#[test]
fn encodings_change_at_the_thresholds() {
    let limits = Encodings {
        set_max_intset_entries: 2,
        set_max_listpack_entries: 3,
        set_max_listpack_value: 2,
        ..Encodings::default()
    };
    let cases: [(&[&str], _); 8] = [
        (&["1", "200"], "intset"),
        (&["1", "2", "3"], "hashtable"),
        (&["01"], "listpack"),
        (&["1", "2", "a"], "listpack"),
        (&["a", "b", "c", "d"], "hashtable"),
        (&["abc"], "hashtable"),
        (&["a", "abc"], "hashtable"),
        (&["200", "a"], "hashtable"),
    ];
    for (members, encoding) in cases {
        assert_eq!(PagedSet::encoding(set_of(members, &limits).view()), encoding, "{members:?}");
    }
}

#[test]
fn damaged_bytes_are_refused_or_safe_to_use() {
    let limits = Encodings::default();
    let exercise = |mut set: Set| {
        set.view().sample(Draw::Repeating(3), &mut fastrand::Rng::with_seed(0), |_| ());
        set.add(b"70000", &limits);
        listed(&set).iter().for_each(|member| assert!(set.remove(member)));
        assert!(set.view().is_empty());
    };
    for members in [["1", "300", "-5"], ["a", "b", ""]] {
        let Set::Packed(bytes) = set_of(&members, &limits) else { panic!("it is small") };
        let mut paged = PagedSet { encoding: packed::encoding(&bytes), ..PagedSet::default() };
        members.iter().for_each(|member| assert!(paged.members.insert(member.as_bytes(), &[])));
        for damaged in mutations(&bytes) {
            if PagedSet::check_packed(&damaged).is_ok() {
                exercise(Set::Packed(damaged));
            }
        }
        for damaged in mutations(&parts_of(&paged)[0]) {
            if let Ok(paged) = PagedSet::read_parts(&mut [damaged].iter()) {
                exercise(Set::Paged(Box::new(paged)));
            }
        }
    }
}

#[test]
fn a_large_intset_is_paged_however_it_was_made() {
    let limits = Encodings { set_max_intset_entries: 99_999, ..Encodings::default() };
    let members = Vec::from_iter((0..9000).map(Member::from));
    let set = Set::from_distinct(&members, &limits);
    assert!(matches!(set, Set::Paged(_)));
    assert_eq!((set.view().encoding(), set.view().len()), (Encoding::Intset, 9000));
}
