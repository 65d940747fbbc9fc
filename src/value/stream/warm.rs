//! Loads what commands on several streams will read, a step at a time for all of them.

use std::hint::black_box;

use smallvec::SmallVec;

use super::End;
use crate::value::paged::touch;
use crate::value::warm::{Lookup, MAX_LOOKUPS};
use crate::value::{Layout, Paged};

/// Of a node that holds more than this, a command is likely to read little.
const MAX_TOUCHED_BYTES: usize = 512;

/// Each lookup's element is the name of a group, or empty.
pub fn warm(lookups: &[Lookup]) {
    let streams = lookups.iter().filter_map(|lookup| match lookup.value {
        Paged::Stream(stream) => Some((&**stream, lookup)),
        _ => None,
    });
    // A batch on one stream has no misses to overlap.
    if streams.clone().all(|(_, lookup)| std::ptr::eq(lookup.value, lookups[0].value)) {
        return;
    }
    streams.clone().for_each(|(stream, _)| _ = black_box(stream.heap_bytes()));

    let deques = streams.clone().filter(|(_, it)| it.needs_rank).map(|(it, _)| &it.entries.nodes);
    let places: SmallVec<[_; MAX_LOOKUPS]> =
        deques.filter_map(|nodes| Some((nodes, nodes.end(End::Back)?))).collect();
    let nodes = places.iter().map(|&(nodes, place)| nodes.get(place));
    nodes
        .clone()
        .for_each(|node| _ = black_box((node.last_id, node.names.len(), node.strip.len())));
    for node in nodes {
        let bytes = node.strip.records().bytes();
        touch(&bytes[bytes.len().saturating_sub(MAX_TOUCHED_BYTES)..]);
        black_box(node.names.first().copied());
    }

    let named = streams.filter(|(_, lookup)| !lookup.element.is_empty());
    for (stream, _) in named.clone() {
        black_box(stream.groups.iter().next().map(|(name, _)| name.first().copied()));
    }
    let groups: SmallVec<[_; MAX_LOOKUPS]> =
        named.filter_map(|(stream, lookup)| stream.groups.get(lookup.element)).collect();
    groups.iter().for_each(|group| _ = black_box((group.heap_bytes(), group.last_delivered_id)));
    for group in &groups {
        black_box(group.consumers().next().map(|(name, it)| (name.first().copied(), it.seen_ms)));
    }
    groups.iter().for_each(|group| group.pending.touch());
}
