use std::collections::BTreeMap;

use super::*;
use crate::value::sample::Draw;
use crate::value::testing::{mutations, parts_of, reloaded};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;

const CLEAR: Expiry = Expiry::Set(None);

fn model_of<'a>(entries: impl IntoIterator<Item = Entry<'a>>) -> Model {
    entries.into_iter().map(|e| (e.field.to_vec(), (e.value.to_vec(), e.deadline_ms))).collect()
}

fn assert_shows(hash: &Hash, model: &Model, now_ms: u64, seed: u64) {
    let mut live = model.clone();
    live.retain(|_, (_, deadline_ms)| deadline_ms.is_none_or(|at_ms| at_ms >= now_ms));
    let fields = hash.view().at(now_ms);
    assert!(model_of(fields.iter()) == live, "seed {seed}");
    assert_eq!(fields.len(), live.len(), "seed {seed}");
    assert_eq!(PagedHash::all_expired(hash.view(), now_ms), live.is_empty(), "seed {seed}");
    for field in model.keys() {
        let expected = live.get(field).map(|(value, at_ms)| (value.as_slice(), *at_ms));
        assert_eq!(fields.get_timed(field), expected, "seed {seed}");
    }

    let mut scanned = Vec::new();
    assert_eq!(fields.scan(0, usize::MAX, |entry| scanned.push(entry)), 0, "seed {seed}");
    assert!(model_of(scanned) == live, "seed {seed}");
    let mut picks = Vec::new();
    fields.sample(Draw::Distinct(5), &mut fastrand::Rng::with_seed(seed), |e| picks.push(e));
    assert_eq!(model_of(picks.clone()).len(), live.len().min(5), "seed {seed}");
    assert!(picks.iter().all(|entry| live.contains_key(entry.field)), "seed {seed}");

    let earliest_ms = model.values().filter_map(|(_, deadline_ms)| *deadline_ms).min();
    assert_eq!(PagedHash::next_deadline_ms(hash.view()), earliest_ms, "seed {seed}");
}

fn change(
    hash: &mut Hash,
    model: &mut Model,
    field: Vec<u8>,
    rng: &mut fastrand::Rng,
    timed: bool,
) {
    let deadline_ms = (timed && rng.u8(..4) > 0).then(|| rng.u64(..200));
    let old_ms = model.get(&field).and_then(|(_, at_ms)| *at_ms);
    let value = vec![rng.u8(..); [3, 14, 15, rng.usize(..65)][rng.usize(..4)]];
    let (expiry, deadline_ms) = match rng.u8(..6) {
        0 => return assert_eq!(hash.remove(&field), model.remove(&field).is_some()),
        1 if timed => {
            hash.set_deadline(&field, deadline_ms);
            model.entry(field).and_modify(|(_, at_ms)| *at_ms = deadline_ms);
            return;
        }
        2 => (Expiry::Keep, old_ms),
        _ => (Expiry::Set(deadline_ms), deadline_ms),
    };
    let is_new = hash.set(&field, &value, expiry, &Encodings::default());
    assert_eq!(is_new, model.insert(field, (value, deadline_ms)).is_none());
}

#[test]
fn a_hash_its_clones_and_its_stored_form_follow_a_model() {
    for seed in 0..6 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let field_count = [4, 40, 900][seed as usize % 3];
        let (mut hash, mut model, mut clones) = (Hash::default(), Model::new(), Vec::new());
        for round in 0..4 {
            for _ in 0..field_count + 50 {
                let number = rng.usize(..field_count);
                let field = format!("{number:0width$}", width = number % 20).into_bytes();
                change(&mut hash, &mut model, field, &mut rng, seed >= 3 && round > 0);
            }
            clones.push((hash.clone(), model.clone()));
        }
        assert_eq!(matches!(hash, Hash::Paged(_)), field_count == 900);
        for (mut hash, mut model) in clones {
            assert_shows(&hash, &model, 0, seed);
            match &mut hash {
                Hash::Packed(bytes) => PagedHash::check_packed(bytes).unwrap(),
                Hash::Paged(paged) => **paged = reloaded(paged),
            }
            assert_shows(&hash, &model, 100, seed);
            for field in PagedHash::remove_expired(&mut hash, 100, usize::MAX) {
                assert!(model.remove(&field).unwrap().1.unwrap() < 100);
            }
            assert!(PagedHash::next_deadline_ms(hash.view()).is_none_or(|at_ms| at_ms >= 100));
            while model.len() > 2 {
                assert!(hash.remove(&model.pop_last().unwrap().0));
            }
            assert!(matches!(hash, Hash::Packed(_)));
            assert_shows(&hash, &model, 150, seed);
        }
    }
}

#[test]
fn a_small_hash_lists_fields_by_deadline_and_then_as_added() {
    let limits = Encodings::default();
    let order = |hash: &Hash| hash.fields().iter().map(|e| e.field[0] as char).collect::<String>();
    let mut hash = Hash::default();
    hash.set_all(&[[b"c", b"1"], [b"a", b"1"], [b"d", b"1"], [b"b", b"1"]], CLEAR, &limits);
    hash.set(b"a", b"longer", CLEAR, &limits);
    assert_eq!((order(&hash).as_str(), PagedHash::encoding(hash.view())), ("cadb", "listpack"));
    hash.set_deadline(b"d", Some(20));
    hash.set_deadline(b"b", Some(10));
    assert_eq!((order(&hash).as_str(), PagedHash::encoding(hash.view())), ("bdca", "listpackex"));
    hash.set(b"b", b"2", CLEAR, &limits);
    assert_eq!(order(&hash), "dcab");
}

#[test]
fn a_hash_is_a_hashtable_for_good_once_it_passes_a_threshold() {
    let limits = Encodings {
        hash_max_listpack_entries: 2,
        hash_max_listpack_value: 3,
        ..Encodings::default()
    };
    for [field, value] in [["c", "1"], ["a", "long"]] {
        let mut hash = Hash::default();
        hash.set_all(&[[b"a", b"123"], [b"bcd", b"1"]], CLEAR, &limits);
        assert_eq!(PagedHash::encoding(hash.view()), "listpack");
        hash.set(field.as_bytes(), value.as_bytes(), CLEAR, &limits);
        hash.remove(field.as_bytes());
        assert_eq!(PagedHash::encoding(hash.view()), "hashtable");
    }
}

#[test]
fn damaged_bytes_are_refused_or_safe_to_use() {
    let limits = Encodings::default();
    let exercise = |mut hash: Hash| {
        let len = hash.fields().iter().count();
        let live = hash.view().at(7).len();
        assert_eq!(PagedHash::remove_expired(&mut hash, 7, usize::MAX).len(), len - live);
        hash.set(b"a", b"new", Expiry::Set(Some(9)), &limits);
        hash.unpack();
        hash.remove(b"b");
        assert!(hash.fields().get(b"a").is_some());
    };
    let mut hash = Hash::default();
    for (field, deadline_ms) in [(b"a", Some(5)), (b"b", Some(300)), (b"c", None)] {
        hash.set(
            field,
            if field == b"b" { &[0; 15] } else { b"v" },
            Expiry::Set(deadline_ms),
            &limits,
        );
    }
    let Hash::Packed(bytes) = hash.clone() else { panic!("it is small") };
    for damaged in mutations(&bytes) {
        if PagedHash::check_packed(&damaged).is_ok() {
            exercise(Hash::Packed(damaged));
        }
    }
    hash.unpack();
    let Hash::Paged(paged) = hash else { panic!("it was unpacked") };
    for damaged in mutations(&parts_of(&*paged)[0]) {
        if let Ok(paged) = PagedHash::read_parts(&mut [damaged].iter()) {
            exercise(Hash::Paged(Box::new(paged)));
        }
    }
}

#[test]
fn fields_are_found_and_counted_in_and_between_runs_of_equal_lengths() {
    let lengths = [(3, 0), (3, 14), (3, 15), (3, 16), (15, 3), (16, 3), (16, 16), (2, 143), (3, 1)];
    let mut pairs = Vec::new();
    for (run, (field_len, value_len)) in (0..).zip(lengths) {
        pairs.extend((0..14).map(|at| (vec![run * 14 + at; field_len], vec![at; value_len])));
    }
    let entries = pairs.iter().map(|(field, value)| Entry { field, value, deadline_ms: None });
    let limits = Encodings { hash_max_listpack_value: 200, ..Encodings::default() };
    let Ok(Hash::Packed(bytes)) = Hash::from_entries(entries.clone(), Vec::new(), &limits) else {
        panic!("it is small")
    };
    let packed = Entries::of(&bytes);
    assert_eq!((packed.len(), packed.get(b"\0\0\x01")), (pairs.len(), None));
    for (index, entry) in entries.enumerate() {
        assert_eq!([packed.get(entry.field), { packed }.nth(index)], [Some(entry); 2]);
    }
}
