//! Finds collections that would have Redis's compact encoding if one limit were a little higher.

use crate::config::Encodings;
use crate::resp::number::parse_i64;
use crate::value::ValueRef;
use crate::value::hash::PagedHash;
use crate::value::set::PagedSet;
use crate::value::sorted_set::PagedSortedSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    pub setting: &'static str,
    pub limit: usize,
    /// The limit that would fit the value.
    pub needed: usize,
}

/// "Just past" is by no more than a quarter.
fn reach(limit: usize) -> usize {
    limit.saturating_add(limit / 4)
}

/// `len` is the value's number of elements. Lists have no such cliff: a long one is a chain of
/// compact pieces.
pub fn just_past(value: ValueRef<'_>, len: usize, limits: &Encodings) -> Option<Excess> {
    if let Some(hash) = value.view::<PagedHash>() {
        let entries = ("hash-max-listpack-entries", limits.hash_max_listpack_entries);
        let bytes = ("hash-max-listpack-value", limits.hash_max_listpack_value);
        let lens = hash.at(0).iter().map(|entry| entry.field.len().max(entry.value.len()));
        return past_one_limit(len, entries, lens, bytes);
    }
    if let Some(set) = value.view::<PagedSortedSet>() {
        let entries = ("zset-max-listpack-entries", limits.zset_max_listpack_entries);
        let bytes = ("zset-max-listpack-value", limits.zset_max_listpack_value);
        return past_one_limit(len, entries, set.iter().map(|(member, _)| member.len()), bytes);
    }
    let set = value.view::<PagedSet>()?;
    let (setting, limit) = ("set-max-intset-entries", limits.set_max_intset_entries);
    if len <= reach(limit) && set.iter().all(|member| parse_i64(&member).is_some()) {
        return (len > limit).then_some(Excess { setting, limit, needed: len });
    }
    let entries = ("set-max-listpack-entries", limits.set_max_listpack_entries);
    let bytes = ("set-max-listpack-value", limits.set_max_listpack_value);
    past_one_limit(len, entries, set.iter().map(|member| member.len()), bytes)
}

fn past_one_limit(
    len: usize,
    entries: (&'static str, usize),
    element_lens: impl Iterator<Item = usize>,
    bytes: (&'static str, usize),
) -> Option<Excess> {
    if len > reach(entries.1) {
        return None;
    }
    let longest = element_lens.max()?;
    let ((setting, limit), needed) = match (len > entries.1, longest > bytes.1) {
        (true, false) => (entries, len),
        (false, true) => (bytes, longest),
        _ => return None,
    };
    (needed <= reach(limit)).then_some(Excess { setting, limit, needed })
}
