use fastrand::Rng;

use super::{Element, Tree, TreeBuilder};

type Model = Vec<(u64, Vec<u8>)>;

/// Seeds differ in how many keys tie, how wide keys are and how long the bytes are.
fn random_element(rng: &mut Rng, seed: u64) -> (u64, Vec<u8>) {
    let key = match seed % 3 {
        0 => rng.u64(..3),
        1 => rng.u64(..500) << (8 * rng.u32(..8)),
        _ => rng.u64(..),
    };
    let padding = match seed % 4 {
        0 => 0,
        1 => rng.usize(..40),
        2 => rng.usize(150..300),
        _ => [0, 3, 3, 3, 251, 3000][rng.usize(..6)],
    };
    let mut bytes = vec![b'x'; padding];
    bytes.extend((0..rng.usize(..5)).map(|_| rng.u8(..8)));
    (key, bytes)
}

fn borrowed((key, bytes): &(u64, Vec<u8>)) -> Element<'_> {
    (*key, bytes)
}

fn built(model: &Model) -> Tree {
    let mut builder = TreeBuilder::default();
    model.iter().for_each(|(key, bytes)| builder.push(*key, bytes).unwrap());
    builder.finish()
}

fn random_step(tree: &mut Tree, model: &mut Model, rng: &mut Rng, seed: u64, growing: bool) {
    let element = match rng.usize(..model.len() * if growing { 5 } else { 1 } + 1) {
        index if index < model.len() => model[index].clone(),
        _ => random_element(rng, seed),
    };
    let (found, (key, bytes)) = (model.binary_search(&element), borrowed(&element));
    let rank = found.unwrap_or_else(|rank| rank);
    assert_eq!(tree.rank(key, bytes), found.ok(), "seed {seed}");
    assert_eq!(tree.lower_bound(key, bytes), rank, "seed {seed}");
    assert_eq!(tree.first_from(key, bytes), model.get(rank).map(borrowed), "seed {seed}");
    assert_eq!(tree.get(rank), model.get(rank).map(borrowed), "seed {seed}");
    if !growing && rng.u8(..40) == 0 {
        let ranks = rank..model.len().min(rank + rng.usize(..200));
        let expected = model[ranks.clone()].iter().map(borrowed);
        assert!(tree.range(ranks.clone()).eq(expected.clone()), "seed {seed}");
        assert!(tree.range(ranks.clone()).rev().eq(expected.rev()), "seed {seed}");
        tree.remove_range(ranks.clone());
        model.drain(ranks);
    } else if growing == (rng.u8(..8) > 0) {
        assert_eq!(tree.insert(key, bytes), found.is_err(), "seed {seed}");
        model.splice(rank..rank + usize::from(found.is_ok()), [element]);
    } else {
        assert_eq!(tree.remove(key, bytes), found.is_ok(), "seed {seed}");
        model.drain(rank..rank + usize::from(found.is_ok()));
    }
}

#[test]
fn the_tree_and_its_clones_match_a_sorted_vector() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (mut tree, mut model, mut clones) = (Tree::default(), Model::new(), Vec::new());
        for step in 0.. {
            random_step(&mut tree, &mut model, &mut rng, seed, step < 2500);
            if step % 500 == 0 {
                clones.push((tree.clone(), model.clone()));
            }
            if step == 2000 && seed % 5 == 0 {
                tree = built(&model);
            }
            if step > 2500 && model.is_empty() {
                break;
            }
        }
        assert_eq!((tree.len(), tree.heap_bytes()), (0, 0), "seed {seed}");
        for (tree, model) in clones {
            assert!(tree.iter().eq(model.iter().map(borrowed)), "seed {seed}");
            assert_eq!(tree.first(), model.first().map(borrowed), "seed {seed}");
        }
    }
}

#[test]
fn a_deep_tree_gives_memory_back_as_it_thins_out() {
    let model: Model = (0..20_000).map(|key| (key, vec![7; 200])).collect();
    let mut tree = built(&model);
    let full_bytes = tree.heap_bytes();
    tree.remove_range(5000..15_000);
    for (key, bytes) in model.iter().filter(|(key, _)| key % 100 != 0) {
        assert_eq!(tree.remove(*key, bytes), !(5000..15_000).contains(key));
    }
    assert!(tree.iter().map(|(key, _)| key).eq((0..5000).chain(15_000..20_000).step_by(100)));
    assert!(tree.heap_bytes() < full_bytes / 100);
}

#[test]
fn ordered_input_fills_pages_even_beside_a_large_element() {
    for descending in [false, true] {
        let mut tree = Tree::default();
        tree.insert(0, &[0; 1000]);
        for step in 1..5000 {
            tree.insert(if descending { 5000 - step } else { step }, b"12345678");
        }
        assert!(tree.heap_bytes() < 5000 * 24, "{} bytes", tree.heap_bytes());
    }
}

#[test]
fn the_builder_refuses_unsorted_input() {
    for bytes in [&b"b"[..], &[b'b'; 300]] {
        let mut builder = TreeBuilder::default();
        builder.push(1, bytes).unwrap();
        assert!(builder.push(1, bytes).is_err());
        assert!(builder.push(1, b"a").is_err());
        assert!(builder.push(0, b"c").is_err());
    }
}
