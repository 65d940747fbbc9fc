use fastrand::Rng;

use super::*;
use crate::value::listpack_size;
use crate::value::testing::{parts_of, reloaded};

fn random_element(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..40) {
        0 => vec![b'h'; rng.usize(2000..20_000)],
        1..15 => vec![b'm'; 100 * rng.usize(..5)],
        _ => (7i64.pow(rng.u32(..8))).to_string().into_bytes(),
    }
}

fn edit_both(list: &mut List, model: &mut Vec<Vec<u8>>, rng: &mut Rng, is_growing: bool) {
    let encodings = &Encodings::default();
    let element = random_element(rng);
    let end = if rng.bool() { End::Front } else { End::Back };
    let index = rng.usize(..=model.len());
    if end == End::Back {
        model.reverse();
    }
    match rng.u8(..if is_growing { 20 } else { 3 }) {
        0 => {
            let count = rng.usize(..12);
            list.discard(end, count, encodings);
            model.drain(..count.min(model.len()));
        }
        1 => {
            let limit = if is_growing || rng.bool() { rng.usize(1..4) } else { usize::MAX };
            let removed = model.extract_if(.., |it| *it == element).take(limit).count();
            assert_eq!(list.remove(&element, end, limit, encodings), removed);
        }
        2 | 3 if end == End::Front && index < model.len() => {
            list.set(index, &element, encodings);
            model[index] = element;
        }
        4..10 if end == End::Front => {
            list.insert(index, &element, encodings);
            model.insert(index, element);
        }
        _ => {
            list.push(end, &[&element], encodings);
            model.insert(0, element);
        }
    }
    if end == End::Back {
        model.reverse();
    }
}

fn assert_holds(list: &List, model: &[Vec<u8>], seed: u64) {
    let view = list.view();
    assert_eq!(view.len(), model.len(), "seed {seed}");
    assert_eq!(view.peek(End::Back), model.last().map(Vec::as_slice), "seed {seed}");
    for skip in [0, 1, model.len() / 3, model.len()] {
        assert!(view.iter_from(End::Front, skip).eq(model.iter().skip(skip)), "seed {seed}");
        assert!(view.iter_from(End::Back, skip).eq(model.iter().rev().skip(skip)), "seed {seed}");
    }
    match view {
        View::Packed(packed) => assert_eq!(PagedList::check_packed(packed), Ok(()), "seed {seed}"),
        View::Paged(paged) => {
            let bytes: usize = view.iter().map(listpack_size::of_element).sum();
            assert_eq!(paged.listpack_bytes(), listpack_size::EMPTY + bytes, "seed {seed}");
            assert!(View::Paged(&reloaded(paged)).iter().eq(model), "seed {seed}");
        }
    }
}

#[test]
fn random_edits_match_a_model_and_leave_clones_alone() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut list, mut model, mut clones) = (List::default(), Vec::new(), Vec::new());
        for step in 0..1200 {
            edit_both(&mut list, &mut model, &mut rng, step % 600 < 400);
            if step % 23 == 0 {
                clones.push((list.clone(), model.clone()));
            }
        }
        clones.iter().for_each(|(list, model)| assert_holds(list, model, seed));
    }
}

#[test]
fn building_searching_and_trimming_match_a_model() {
    let encodings = &Encodings::default();
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let len = rng.choice([3, 30, 600]).unwrap();
        let model: Vec<_> = (0..len).map(|_| random_element(&mut rng)).collect();
        let mut list = List::from_elements(model.iter().map(Vec::as_slice), Vec::new(), encodings);
        assert_holds(&list, &model, seed);
        let mut pushed = List::default();
        model.iter().for_each(|element| pushed.push(End::Back, &[element], encodings));
        assert_eq!(PagedList::encoding(list.view()), PagedList::encoding(pushed.view()));

        let (wanted, limit) = (&model[rng.usize(..len)], rng.usize(..2 * len));
        let is_wanted = |&index: &usize| model[index] == *wanted;
        let found = |end| list.view().positions(wanted, end, limit);
        assert!(found(End::Front).eq((0..len).take(limit).filter(is_wanted)), "seed {seed}");
        assert!(found(End::Back).eq((0..len).rev().take(limit).filter(is_wanted)), "seed {seed}");

        let start = rng.usize(..len);
        let kept = start..rng.usize(start..len) + 1;
        let has_garbage = list.trim(kept.clone(), encodings).is_some();
        assert!(has_garbage || len - kept.len() < 300, "seed {seed}");
        assert_holds(&list, &model[kept], seed);
    }
}

fn filled(count: usize, element: &[u8], encodings: &Encodings) -> List {
    let mut list = List::default();
    (0..count).for_each(|_| list.push(End::Front, &[element], encodings));
    list
}

#[test]
fn the_encoding_changes_at_the_limit_and_back_at_half_of_it() {
    // 100 bytes take 103 in a listpack: 79 fit in 8 KB and 39 in half of that.
    for (setting, most, half) in [(-2, 79, 39), (6, 6, 3)] {
        let encodings = &Encodings { list_max_listpack_size: setting, ..Encodings::default() };
        let mut list = filled(most, &[b'x'; 100], encodings);
        assert_eq!(PagedList::encoding(list.view()), "listpack");
        list.push(End::Back, &[&[b'x'; 100]], encodings);
        list.discard(End::Front, most - half, encodings);
        assert_eq!(PagedList::encoding(list.view()), "quicklist");
        list.discard(End::Front, 1, encodings);
        assert_eq!(PagedList::encoding(list.view()), "listpack");
    }
}

#[test]
fn memory_follows_the_contents_up_and_down() {
    let encodings = &Encodings::default();
    let assert_compact = |list: &List| {
        let List::Paged(paged) = list else { panic!("the list is long") };
        let payload: usize = list.view().iter().map(<[u8]>::len).sum();
        assert!(paged.heap_bytes() < payload * 3 / 2, "{} for {payload}", paged.heap_bytes());
    };
    assert_compact(&filled(100, &[b'x'; 2100], encodings));
    let mut list = filled(5000, &[b'x'; 30], encodings);
    (0..500).for_each(|at| list.set(at * 10, &[b'y'; 30], encodings));
    assert_compact(&list);
    list.remove(&[b'x'; 30], End::Front, usize::MAX, encodings);
    assert_compact(&list);
    list.discard(End::Back, 495, encodings);
    assert!(matches!(list, List::Packed(_)));
}

#[test]
fn edits_beside_a_huge_shared_element_do_not_copy_it() {
    let encodings = &Encodings::default();
    let mut list = filled(1, &vec![0; 1 << 20], encodings);
    let shared = list.clone();
    list.insert(0, b"a", encodings);
    list.push(End::Back, &[b"b", b"c"], encodings);
    list.remove(b"b", End::Front, 1, encodings);
    list.discard(End::Front, 1, encodings);
    assert!(std::ptr::eq(list.view().get(0).unwrap(), shared.view().get(0).unwrap()));
}

#[test]
fn damaged_bytes_are_refused_or_safe_to_use() {
    let encodings = &Encodings::default();
    let List::Packed(packed) = filled(4, &[1; 130], encodings) else { panic!("it is short") };
    let List::Paged(paged) = filled(2000, b"ab", encodings) else { panic!("it is long") };
    let mut refused = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (mut packed, mut parts) = (packed.clone(), parts_of(&*paged));
        let part = rng.usize(..parts.len());
        for bytes in [&mut packed, &mut parts[part]] {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let packed = PagedList::check_packed(&packed).map(|()| List::Packed(packed));
        let paged = PagedList::read_parts(&mut parts.iter()).map(|it| List::Paged(Box::new(it)));
        for loaded in [packed, paged] {
            let Ok(list) = loaded else {
                refused += 1;
                continue;
            };
            let model: Vec<_> = list.view().iter().map(<[u8]>::to_vec).collect();
            assert_holds(&list, &model, seed);
        }
    }
    assert!(refused > 100);
}
