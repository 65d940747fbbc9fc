//! Removing a stream's oldest entries.

use super::node::Node;
use super::{End, Id, PagedStream};
use crate::value::paged::deque::Page;

/// What deleting an entry does about the groups that have not acknowledged it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// They keep their pending entries.
    #[default]
    Keep,
    /// They lose their pending entries.
    Delete,
    /// The entry stays until all have acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    pub references: References,
    /// Makes the trim approximate, and caps how many entries it removes.
    pub approximate_limit: Option<usize>,
}

impl PagedStream {
    /// Removes old entries and tells how many.
    ///
    /// Whatever goes is the oldest of what may go, so an exact trim to the resulting length has
    /// the same effect, wherever the nodes end.
    /// If many go, most are put in `garbage`, to be freed elsewhere.
    #[inline]
    pub fn trim(&mut self, trim: Trim, garbage: &mut Option<Box<dyn Send>>) -> usize {
        let Self { entries, groups, .. } = self;
        let len_before = entries.len();
        let may_go = |count, last: &Node| {
            trim.references == References::Keep
                && trim.approximate_limit.is_none_or(|limit| count <= limit)
                && match trim.threshold {
                    Threshold::MaxLen(max_len) => len_before - count >= max_len,
                    Threshold::MinId(id) => last.last_id < id,
                }
        };
        *garbage = entries.nodes.split_off(End::Front, may_go).map(|nodes| Box::new(nodes) as _);
        let mut next = entries.nodes.end(End::Front);
        while let Some(place) = next {
            let node = entries.nodes.get(place);
            let (excess, min_id, is_all_old) = match trim.threshold {
                Threshold::MaxLen(max_len) => {
                    let excess = entries.len().saturating_sub(max_len);
                    (excess, None, excess >= node.items())
                }
                Threshold::MinId(id) => (usize::MAX, Some(id), node.last_id < id),
            };
            let would_remove = len_before - entries.len() + node.items();
            if excess == 0 || trim.approximate_limit.is_some_and(|limit| would_remove > limit) {
                break;
            }
            let is_last = !is_all_old && (trim.approximate_limit.is_some() || min_id.is_some());
            let is_old = |id: &Id| min_id.is_none_or(|min_id| *id < min_id);
            let old = || node.entries().map(|entry| entry.id).take_while(is_old);
            let count = match trim.references {
                References::Keep if is_all_old => node.items(),
                References::Keep if trim.approximate_limit.is_some() => break,
                References::Keep => old().take(excess).count(),
                References::Delete => {
                    old().take(excess).inspect(|&id| _ = groups.forget(id)).count()
                }
                References::Respect if groups.have_not_reached(node.first_id) => break,
                References::Respect => {
                    old().filter(|&id| !groups.still_need(id)).take(excess).count()
                }
            };
            let may_go = |id| trim.references != References::Respect || !groups.still_need(id);
            next = entries.remove_from(place, count, may_go).filter(|_| !is_last);
        }
        len_before - entries.len()
    }
}
