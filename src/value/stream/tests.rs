use std::collections::BTreeMap;

use fastrand::Rng;

use super::pending::PendingList;
use super::*;
use crate::config::Encodings;
use crate::value::testing::{parts_of, reloaded};

type Model = BTreeMap<Id, Vec<Vec<u8>>>;

fn id(ms: u64) -> Id {
    Id { ms, seq: 0 }
}

fn nodes_of(entries: usize) -> Encodings {
    Encodings { stream_node_max_entries: entries, ..Encodings::default() }
}

fn listed<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<(Id, Vec<Vec<u8>>)> {
    let flat = |it: Entry| it.fields().flat_map(<[_; 2]>::from).map(<[u8]>::to_vec).collect();
    entries.map(|entry| (entry.id, flat(entry))).collect()
}

fn all(stream: &PagedStream) -> Vec<(Id, Vec<Vec<u8>>)> {
    listed(stream.entries.range(Id::MIN, Id::MAX, End::Front))
}

#[test]
fn a_long_trim_hands_over_what_it_removes() {
    for threshold in [Threshold::MaxLen(150), Threshold::MinId(Id { ms: 1851, seq: 0 })] {
        let (mut stream, mut garbage) = (PagedStream::default(), None);
        for ms in 1..=2000 {
            stream.entries.append(Id { ms, seq: 0 }, &[b"a", b"b"], &Default::default());
        }
        let kept = all(&stream).split_off(1850);
        let trim = Trim { threshold, references: References::Keep, approximate_limit: None };
        assert_eq!(stream.trim(trim, &mut garbage), 1850);
        assert!(garbage.is_some());
        assert_eq!(all(&stream), kept);
    }
}

fn edit_both(stream: &mut PagedStream, model: &mut Model, rng: &mut Rng) {
    let last_id = stream.entries.last_id;
    let some_id = Id { ms: rng.u64(..=last_id.ms), seq: rng.u64(..2) };
    let mut trim_exactly = |threshold| {
        stream.trim(
            Trim { threshold, references: References::Keep, approximate_limit: None },
            &mut None,
        )
    };
    match rng.u8(..100) {
        0 => {
            let removed = model.extract_if(..some_id, |_, _| true).count();
            assert_eq!(trim_exactly(Threshold::MinId(some_id)), removed);
        }
        1..5 => {
            let max_len = model.len().saturating_sub(rng.usize(..8));
            let removed = (max_len..model.len()).filter_map(|_| model.pop_first()).count();
            assert_eq!(trim_exactly(Threshold::MaxLen(max_len)), removed);
        }
        5..30 => assert_eq!(stream.entries.delete(some_id), model.remove(&some_id).is_some()),
        30..35 => {
            if let Some((last, _)) = model.pop_last() {
                stream.entries.delete(last);
                stream.entries.last_id = model.keys().last().copied().unwrap_or(Id::MIN);
            }
        }
        _ => {
            let new_id = if rng.bool() { id(last_id.ms + 1) } else { last_id.next().unwrap() };
            let value = vec![b'v'; 3usize.pow(rng.u32(..8))];
            let name: &[u8] = if rng.u8(..4) == 0 { b"other" } else { b"name" };
            let fields = &[name, &value, b"n", b"1"][..2 * rng.usize(1..3)];
            stream.entries.append(new_id, fields, &nodes_of(5));
            model.insert(new_id, fields.iter().map(|it| it.to_vec()).collect());
        }
    }
}

#[test]
fn random_edits_match_a_model_and_leave_clones_alone() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut stream, mut model, mut clones) = (PagedStream::default(), Model::new(), vec![]);
        for step in 0..600 {
            edit_both(&mut stream, &mut model, &mut rng);
            if step % 40 == 0 {
                clones.push((stream.clone(), model.clone()));
            }
        }
        for (stream, model) in clones {
            let low = id(rng.u64(..=stream.entries.last_id.ms));
            let high = id(low.ms + rng.u64(..30));
            let mut range: Vec<_> = model.range(low..=high).map(|(k, v)| (*k, v.clone())).collect();
            assert_eq!(listed(stream.entries.range(low, high, End::Front)), range, "seed {seed}");
            range.reverse();
            assert_eq!(listed(stream.entries.range(low, high, End::Back)), range, "seed {seed}");
            assert_eq!(all(&reloaded(&stream)), Vec::from_iter(model), "seed {seed}");
        }
    }
}

/// Forty entries, and a group that has read thirty and acknowledged some.
fn consumed(rng: &mut Rng, encodings: &Encodings) -> PagedStream {
    let mut stream = PagedStream::default();
    let mut group = Group::new(id(30), Some(30));
    for ms in 1..=40 {
        stream.entries.append(id(ms), &[b"f", b"v"], encodings);
        stream.idempotency.record(&[rng.u8(..3)], &[ms as u8], id(ms), ms);
        if ms <= 30 && rng.bool() {
            let owner = Some(group.see_consumer(&[rng.u8(..3)], ms).owner).filter(|_| rng.bool());
            let delivered_ms = owner.map_or(0, |_| rng.u64(..3));
            group.pending.put(Pending { id: id(ms), owner, delivered_ms, deliveries: ms });
        }
    }
    stream.groups.insert(b"g", group);
    stream
}

#[test]
fn any_trim_equals_an_exact_one_to_its_length_whatever_the_node_size() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut live = consumed(&mut rng.clone(), &nodes_of(4));
        let mut replayed = consumed(&mut rng, &nodes_of(7));
        let references = [References::Keep, References::Delete, References::Respect];
        let references = references[rng.usize(..3)];
        let thresholds = [Threshold::MaxLen(rng.usize(..45)), Threshold::MinId(id(rng.u64(..45)))];
        let approximate_limit = rng.bool().then(|| rng.usize(1..50));
        live.trim(
            Trim { threshold: thresholds[rng.usize(..2)], references, approximate_limit },
            &mut None,
        );
        let threshold = Threshold::MaxLen(live.entries.len());
        replayed.trim(Trim { threshold, references, approximate_limit: None }, &mut None);
        assert_eq!(all(&live), all(&replayed), "seed {seed}");
        let [live, replayed] = [&live, &replayed].map(|it| &it.groups.get(b"g").unwrap().pending);
        assert!(live.by_age().eq(replayed.by_age()), "seed {seed}");
    }
}

#[test]
fn the_pending_list_agrees_with_a_model_in_all_three_orders() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let (mut list, mut model) = (PendingList::default(), Vec::<Pending>::new());
        for deliveries in 0..600 {
            let id = Id { ms: rng.u64(..20), seq: rng.u64(..20) << 4 };
            let was_there = model.extract_if(.., |it| it.id == id).count() == 1;
            if rng.u8(..3) == 0 {
                assert_eq!(list.remove(id), was_there, "seed {seed}");
                continue;
            }
            let owner = Some(rng.u64(..3)).filter(|&owner| owner > 0);
            let delivered_ms = owner.map_or(0, |_| rng.u64(..5));
            model.push(Pending { id, owner, delivered_ms, deliveries });
            list.put(Pending { id, owner, delivered_ms, deliveries });
        }
        let mut clone = list.clone();
        model.iter().for_each(|&it| clone.put(Pending { deliveries: 999, ..it }));
        model.sort_by_key(|it| (it.owner.is_some(), it.delivered_ms));
        assert_eq!(Vec::from_iter(list.by_age()), model, "seed {seed}");
        assert_eq!(list.released_count(), model.iter().filter(|it| it.owner.is_none()).count());
        model.sort_by_key(|it| it.id);
        assert_eq!(Vec::from_iter(list.from(Id::MIN)), model, "seed {seed}");
        model.retain(|it| it.owner == Some(1));
        assert_eq!(list.count_of(1), model.len(), "seed {seed}");
        model.retain(|it| it.id >= id(7));
        assert_eq!(Vec::from_iter(list.owned_from(1, id(7))), model, "seed {seed}");
    }
}

#[test]
fn a_message_is_remembered_until_it_expires_or_is_pushed_out() {
    let mut memory = Idempotency::default();
    memory.set_retention(Retention { seconds: 1, messages: 2 });
    for (ms, message) in [(10, b"a"), (20, b"b"), (30, b"c")] {
        memory.record(b"p", message, id(ms), ms);
    }
    assert_eq!(memory.find(b"p", b"a", 30), None);
    assert_eq!(memory.find(b"p", b"b", 1019), Some(id(20)));
    assert_eq!(memory.find(b"p", b"b", 1020), None);
    assert_eq!(memory.find(b"q", b"c", 30), None);
    assert_eq!(memory.tracked(1020), (1, 1));
}

#[test]
fn producers_that_stop_writing_are_freed() {
    let mut memory = Idempotency::default();
    let mut rng = Rng::with_seed(1);
    for second in 0..5000 {
        memory.record(&rng.u64(..).to_be_bytes(), b"m", id(second * 1000), second * 1000);
    }
    assert!(memory.producers().count() < 300, "{}", memory.producers().count());
}

#[test]
fn a_reload_keeps_groups_and_producers() {
    let mut stream = consumed(&mut Rng::with_seed(1), &nodes_of(4));
    stream.groups.edit(b"g", |group| group.remove_consumer(&[1]));
    let loaded = reloaded(&stream);
    let pending = |stream: &PagedStream| {
        let group = stream.groups.get(b"g").unwrap();
        let named = |it: Pending| (it.id, group.name_of(it.owner).to_vec(), it.deliveries);
        group.pending.by_age().map(named).collect::<Vec<_>>()
    };
    assert_eq!(pending(&loaded), pending(&stream));
    assert_eq!(loaded.idempotency.tracked(40), (3, 40));
    assert_eq!(parts_of(&loaded), parts_of(&stream));
}

#[test]
fn damaged_parts_are_refused_or_safe_to_use() {
    let parts = parts_of(&consumed(&mut Rng::with_seed(1), &nodes_of(4)));
    let mut refused = 0;
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let mut parts = parts.clone();
        let at = rng.usize(..parts[0].len());
        parts[0][at] = rng.u8(..) >> rng.u8(..8);
        let Ok(mut stream) = PagedStream::read_parts(&mut parts.iter()) else {
            refused += 1;
            continue;
        };
        let mut model = Model::from_iter(all(&stream));
        assert_eq!(model.len(), stream.entries.len(), "seed {seed}");
        (0..10).for_each(|_| edit_both(&mut stream, &mut model, &mut rng));
        assert_eq!(all(&reloaded(&stream)), Vec::from_iter(model), "seed {seed}");
    }
    assert!(refused > 300);
}
