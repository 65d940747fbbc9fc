use super::*;
use crate::value::View;

fn sketch_of(elements: impl IntoIterator<Item = impl ToString>) -> Sketch<'static> {
    let mut sketch = Sketch::default();
    for element in elements {
        sketch.add(element.to_string().as_bytes(), 3000).unwrap();
    }
    sketch
}

fn counted(sketch: Sketch) -> Sketch<'static> {
    let mut string = Str::from(&*sketch.0);
    cache_count(&mut string, sketch.count().unwrap());
    Sketch(string.view().to_bytes().into_owned().into())
}

#[test]
fn a_small_sketch_has_the_bytes_that_redis_makes() {
    let sketch = sketch_of(["a", "b", "c"]);
    assert_eq!(sketch.describe_runs().unwrap(), "Z:8436 v:1,1 Z:4274 v:2,1 Z:3068 v:1,1 Z:603");
    assert_eq!(
        sketch.into_bytes(),
        b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80`\xf3\x80P\xb1\x84K\xfb\x80BZ"
    );
}

#[test]
fn larger_sketches_have_the_digests_and_counts_of_those_that_redis_makes() {
    for (elements, digest, count) in
        [(1500, 0x6c0c11b950e59a29, 1512), (20000, 0x9ff50877aeb6d561, 19891)]
    {
        let sketch = counted(sketch_of(0..elements));
        assert_eq!(sketch.cached_count(), Some(count));
        assert_eq!(xxhash_rust::xxh3::xxh3_64(&sketch.into_bytes()), digest, "{elements}");
    }
}

#[test]
fn the_self_test_passes() {
    assert_eq!(self_test(), Ok(()));
}

#[test]
fn only_a_changed_register_makes_the_count_stale() {
    let mut sketch = counted(sketch_of(["a"]));
    assert_eq!((sketch.add(b"a", 3000), sketch.cached_count()), (Ok(false), Some(1)));
    assert_eq!((sketch.add(b"b", 3000), sketch.cached_count()), (Ok(true), None));
}

#[test]
fn a_union_has_the_registers_of_all_the_elements() {
    let (mut small, large) = (sketch_of(0..100), sketch_of(50..5000));
    let mut union = small.registers().unwrap();
    union.include(&large).unwrap();
    small.absorb(&union, 3000).unwrap();
    let mut string = Str::from(&*large.0);
    absorb_into_dense(&mut string, &union);
    let expected = sketch_of(0..5000).into_bytes();
    assert!(small.into_bytes() == expected && string.view().equals(&expected));
}

#[test]
fn damaged_runs_are_reported_or_harmless() {
    let intact = sketch_of(0..20).into_bytes();
    let mut reported = 0;
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = intact.clone();
        bytes[rng.usize(..intact.len())] = rng.u8(..);
        bytes.resize(intact.len() + rng.usize(..3) - 1, rng.u8(..));
        let Some(mut sketch) = Sketch::open(View::Packed(&bytes)) else { continue };
        let was_corrupt = sketch.registers().is_err();
        for element in 0..10 {
            let added = sketch.add(&[element], rng.usize(60..200));
            assert!(added.is_ok() || was_corrupt, "seed {seed}");
        }
        assert_eq!(sketch.count().is_err(), was_corrupt, "seed {seed}");
        reported += usize::from(was_corrupt);
    }
    assert!(reported > 100);
}
