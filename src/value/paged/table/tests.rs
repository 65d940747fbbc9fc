use std::collections::{BTreeMap, HashSet};

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn key(number: usize) -> Vec<u8> {
    match number % 50 {
        _ if number == 0 => Vec::new(),
        0 => format!("{number:0300}").into_bytes(),
        _ => number.to_string().into_bytes(),
    }
}

fn keys(numbers: std::ops::Range<usize>) -> Keys {
    let mut table = Keys::default();
    numbers.for_each(|number| assert!(table.insert(&key(number), &[])));
    table
}

fn assert_matches<const VALUES: bool>(table: &Table<VALUES>, model: &Model, seed: u64) {
    let entries: Model = table.iter().map(|(key, value)| (key.into(), value.into())).collect();
    assert!(entries == *model, "seed {seed}");
    assert_eq!((table.len(), table.iter().count()), (model.len(), model.len()), "seed {seed}");
    assert!(model.iter().all(|(key, value)| table.get(key) == Some(value)), "seed {seed}");
    assert_eq!(
        table.page_bytes,
        table.pages.iter().map(Page::heap_bytes).sum::<usize>(),
        "seed {seed}"
    );
}

fn follow_model<const VALUES: bool>(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut table, mut model) = (Table::<VALUES>::default(), Model::new());
    let mut clones = Vec::new();
    for insert_percent in [90, 50, 3, 70] {
        for _ in 0..4000 {
            let key = key(rng.usize(..1500));
            if rng.u8(..100) < insert_percent {
                let size = [0, 8, 8, rng.usize(..20), rng.usize(245..260)][rng.usize(..5)];
                let value = vec![rng.u8(..); if VALUES { size } else { 0 }];
                let added = table.insert(&key, &value);
                assert_eq!(added, model.insert(key, value).is_none(), "seed {seed}");
            } else {
                let removed = table.remove_with(&key, <[u8]>::to_vec);
                assert_eq!(removed, model.remove(&key), "seed {seed}");
            }
        }
        clones.push((table.clone(), model.clone()));
    }
    clones.iter().for_each(|(table, model)| assert_matches(table, model, seed));
}

#[test]
fn a_table_and_its_clones_follow_a_model() {
    for seed in 0..2 {
        follow_model::<true>(seed);
        follow_model::<false>(seed);
    }
}

#[test]
fn emptying_a_large_table_frees_it_and_spares_its_clone() {
    let mut table = keys(0..25_000);
    let clone = table.clone();
    (1..25_000).for_each(|number| assert!(table.remove(&key(number))));
    assert!(table.heap_bytes() < 500, "{} bytes", table.heap_bytes());
    assert!((0..25_000).all(|number| clone.get(&key(number)).is_some()));
}

#[test]
fn a_scan_of_a_still_table_sees_each_key_once() {
    for len in [0, 1, 41, 130, 160, 1000] {
        let table = keys(0..len);
        let (mut cursor, mut seen) = (0, HashSet::new());
        loop {
            cursor = table.scan(cursor, 1, |key, _| assert!(seen.insert(key)));
            if cursor == 0 {
                break;
            }
        }
        assert_eq!(seen.len(), len);
    }
}

#[test]
fn a_scan_misses_no_key_while_the_table_grows_and_shrinks() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut table, mut len) = (keys(0..300), 300);
        let (mut cursor, mut seen) = (0, HashSet::new());
        loop {
            let next_len = 300 + rng.usize(..2) * rng.usize(..1500);
            (len..next_len).for_each(|number| assert!(table.insert(&key(number), &[])));
            (next_len..len).for_each(|number| assert!(table.remove(&key(number))));
            len = next_len;
            cursor = table.scan(cursor, 1, |key, _| drop(seen.replace(key.to_vec())));
            if cursor == 0 {
                break;
            }
        }
        assert!((0..300).all(|number| seen.contains(&key(number))), "seed {seed}");
    }
}

#[test]
fn random_picks_favour_no_key() {
    // Three pages, one of which covers as many hashes as the other two.
    let table = keys(0..100);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut picks = BTreeMap::new();
    for _ in 0..100_000 {
        *picks.entry(table.random(&mut rng).unwrap().0).or_insert(0) += 1;
    }
    assert_eq!(picks.len(), 100);
    assert!(picks.values().all(|count| (800..1200).contains(count)), "{:?}", picks.values());
}

#[test]
fn a_built_table_holds_what_was_pushed_unless_a_key_repeats() {
    let build = |model: &Model, repeat: Option<usize>| {
        let mut builder = Builder::<true>::default();
        model.iter().for_each(|(key, value)| builder.push(key, value));
        repeat.inspect(|&number| builder.push(&key(number), b"again"));
        builder.finish()
    };
    for len in [0, 1, 777] {
        let model = (0..len).map(|number| (key(number), key(number + 1))).collect();
        assert_matches(&build(&model, None).unwrap(), &model, 0);
        assert!((0..len).step_by(75).all(|number| build(&model, Some(number)).is_none()));
    }
}

#[test]
fn a_key_costs_a_few_bytes_more_than_its_length() {
    let mut table = Keys::default();
    (0..10_000).for_each(|number| assert!(table.insert(format!("{number:012}").as_bytes(), &[])));
    assert!(table.heap_bytes() < 10_000 * 17, "{} bytes", table.heap_bytes());
}
