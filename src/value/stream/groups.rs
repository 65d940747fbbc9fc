//! A stream's consumer groups, each shared between clones until it is changed.

use std::collections::BTreeMap;

use triomphe::Arc;

use super::{Group, Id, MAP_ITEM_BYTES, Name};

#[derive(Clone, Default)]
pub struct Groups {
    by_name: BTreeMap<Name, Arc<Group>>,
    heap_bytes: usize,
}

fn bytes_held(name: &[u8], group: &Group) -> usize {
    MAP_ITEM_BYTES + name.len() + size_of::<Group>() + group.heap_bytes()
}

fn edit_counted<R>(
    group: &mut Arc<Group>,
    heap_bytes: &mut usize,
    change: impl FnOnce(&mut Group) -> R,
) -> R {
    *heap_bytes -= group.heap_bytes();
    let result = change(Arc::make_mut(group));
    *heap_bytes += group.heap_bytes();
    result
}

impl Groups {
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.by_name.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Group> {
        self.by_name.get(name).map(|group| &**group)
    }

    /// Whether the name was free. If it was not, nothing changes.
    pub fn insert(&mut self, name: &[u8], group: Group) -> bool {
        let is_free = !self.by_name.contains_key(name);
        if is_free {
            self.heap_bytes += bytes_held(name, &group);
            self.by_name.insert(name.into(), Arc::new(group));
        }
        is_free
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        self.by_name.remove(name).map(|group| self.heap_bytes -= bytes_held(name, &group)).is_some()
    }

    pub fn edit<R>(&mut self, name: &[u8], change: impl FnOnce(&mut Group) -> R) -> Option<R> {
        Some(edit_counted(self.by_name.get_mut(name)?, &mut self.heap_bytes, change))
    }

    /// Whether some group has yet to read every entry from `id` on.
    pub(super) fn have_not_reached(&self, id: Id) -> bool {
        self.by_name.values().any(|group| group.last_delivered_id < id)
    }

    /// Whether some group has yet to read or to acknowledge this entry.
    pub fn still_need(&self, id: Id) -> bool {
        self.have_not_reached(id) || self.by_name.values().any(|it| it.pending.get(id).is_some())
    }

    /// Drops an entry from every pending list, and tells whether it was in one.
    pub fn forget(&mut self, id: Id) -> bool {
        let mut was_pending = false;
        for group in self.by_name.values_mut().filter(|group| group.pending.get(id).is_some()) {
            was_pending = edit_counted(group, &mut self.heap_bytes, |it| it.pending.remove(id));
        }
        was_pending
    }
}
