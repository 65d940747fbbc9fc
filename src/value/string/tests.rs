use super::pages::PAGE_BYTES;
use super::*;
use crate::value::testing::{parts_of, reloaded};

fn paged(string: &Str) -> &PagedString {
    let Str::Paged(paged) = string else { panic!("the string is packed") };
    paged
}

#[test]
fn random_writes_match_a_plain_vector_and_leave_clones_alone() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut string, mut model) = (Str::default(), Vec::new());
        let mut clones = Vec::new();
        for _ in 0..30 {
            let scale = rng.choice([10, 10, 3000, 3000, PAGE_BYTES + 9]).unwrap();
            let offset = rng.usize(..model.len() + scale);
            let bytes = vec![rng.u8(..3); rng.usize(..scale)];
            string.write(offset, &bytes);
            model.extend(vec![0; (offset + bytes.len()).saturating_sub(model.len())]);
            model[offset..][..bytes.len()].copy_from_slice(&bytes);
            if rng.u8(..4) == 0 {
                clones.push((string.clone(), model.clone()));
            }
            let (at, mut found) = (rng.usize(..=model.len()), [9; 100]);
            string.view().read(at, &mut found);
            let expected = model[at..].iter().chain(&[0; 100]).take(100);
            assert!(found.iter().eq(expected), "seed {seed}");
        }
        clones.push((Str::Paged(Box::new(reloaded(paged(&string)))), model.clone()));
        clones.push((string, model));
        for (string, model) in clones {
            assert!(string.view().equals(&model), "seed {seed}");
            assert!(string.view().to_bytes() == model, "seed {seed}");
        }
    }
}

#[test]
fn a_gap_takes_no_memory_even_after_a_restart() {
    let mut string = Str::default();
    string.write(500 << 20, b"x");
    for string in [paged(&string), &reloaded(paged(&string))] {
        assert_eq!(string.len(), (500 << 20) + 1);
        assert!(string.heap_bytes() < 2 * PAGE_BYTES, "{}", string.heap_bytes());
    }
}

#[test]
fn a_paged_string_takes_little_more_than_its_bytes() {
    for len in [MAX_PACKED_BYTES + 1, 100_000, 9 << 20] {
        let held = paged(&Str::from(&vec![1; len][..])).heap_bytes();
        assert!((len..len + 200 + len / 1000).contains(&held), "{len}: {held}");
    }
}

#[test]
fn a_write_after_a_clone_copies_one_page() {
    let mut string = Str::from(&vec![1; 200 * PAGE_BYTES][..]);
    let clone = string.clone();
    string.write(150 * PAGE_BYTES, b"x");
    let pairs = string.view().runs(0..MAX_BYTES).zip(clone.view().runs(0..MAX_BYTES));
    assert_eq!(pairs.filter(|(ours, theirs)| ours.as_ptr() != theirs.as_ptr()).count(), 1);
}

#[test]
fn parts_that_do_not_fit_the_length_are_refused() {
    let parts = parts_of(paged(&Str::from(&vec![1; PAGE_BYTES + 5][..])));
    let damages: [fn(&mut Vec<Vec<u8>>); 7] = [
        |parts| parts.clear(),
        |parts| parts.truncate(2),
        |parts| parts.push(vec![1]),
        |parts| parts[0].push(0),
        |parts| parts[0] = [[0xff; 9].as_slice(), &[1]].concat(),
        |parts| parts[1].push(1),
        |parts| parts[2].push(1),
    ];
    for (index, damage) in damages.iter().enumerate() {
        let mut parts = parts.clone();
        damage(&mut parts);
        assert!(PagedString::read_parts(&mut parts.iter()).is_err(), "damage {index}");
    }
}

#[test]
fn the_encoding_follows_from_the_bytes() {
    let (longest, longer) = ("x".repeat(44), "x".repeat(45));
    let cases = [("-12", "int"), ("012", "embstr"), (&longest, "embstr"), (&longer, "raw")];
    for (text, name) in cases {
        assert_eq!(PagedString::encoding(Str::from(text.as_bytes()).view()), name);
    }
}
