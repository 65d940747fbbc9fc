//! A key, its value and its deadline in one allocation, behind a pointer of eight bytes.
//!
//! ```text
//! short   flags  key length: u8   value length: u8                key  value  [deadline]
//! long    flags  key length: u32  value length: u32  count: u16   key  value  [deadline]
//! paged   flags  key length: u32  zero: u32  padding  Paged       key         [deadline]
//! ```
//!
//! - The header always describes the allocation, which is how `drop` finds its size.
//! - The pointer's spare bits hold the table's marks, so probing and sweeping need not follow it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::slice;

use crate::value::{Kind, Paged, ValueRef, prefetch};

const KIND: u8 = 0b111;
const LONG: u8 = 1 << 3;
const PAGED: u8 = 1 << 4;
const DEADLINE: u8 = 1 << 5;
const EDITED: u8 = 1 << 6;

const SHORT_HEADER_BYTES: usize = 3;
const COUNT_AT: usize = 9;
const LONG_HEADER_BYTES: usize = COUNT_AT + size_of::<u16>();
const PAGED_AT: usize = 16;
const PAGED_HEADER_BYTES: usize = PAGED_AT + size_of::<Option<Paged>>();
const ALIGN: usize = 8;
const _: () = assert!(align_of::<Option<Paged>>() <= ALIGN && usize::BITS == 64);

const EPOCH: usize = 1;
const TIMED: usize = 1 << 1;
const TAG_SHIFT: u32 = 48;
const ADDRESS: usize = (1 << TAG_SHIFT) - ALIGN;

pub struct Entry(NonNull<u8>);

// SAFETY: an entry owns its allocation alone, like a `Box` of bytes and a `Paged`.
unsafe impl Send for Entry where Paged: Send {}

/// A value on its way into an entry.
pub enum Contents<'a> {
    Packed(Kind, &'a [u8]),
    Paged(Paged),
}

#[derive(Clone, Copy)]
struct Header {
    flags: u8,
    key_len: usize,
    value_len: usize,
}

impl Header {
    #[inline]
    fn new(key_len: usize, contents: &Contents, has_deadline: bool) -> Self {
        let (mut flags, value_len) = match contents {
            Contents::Packed(kind, bytes) => (*kind as u8, bytes.len()),
            Contents::Paged(paged) => (paged.kind() as u8 | PAGED | LONG, 0),
        };
        assert!(u32::try_from(key_len | value_len).is_ok(), "lengths are checked on the way in");
        if key_len | value_len > usize::from(u8::MAX) {
            flags |= LONG;
        }
        Self { flags: flags | if has_deadline { DEADLINE } else { 0 }, key_len, value_len }
    }

    #[inline]
    fn key_at(self) -> usize {
        match self.flags & (LONG | PAGED) {
            0 => SHORT_HEADER_BYTES,
            LONG => LONG_HEADER_BYTES,
            _ => PAGED_HEADER_BYTES,
        }
    }

    #[inline]
    fn deadline_at(self) -> usize {
        self.key_at() + self.key_len + self.value_len
    }

    /// Rounded up as the allocator would, so that a value can change in place within its size class.
    #[inline]
    fn allocated_bytes(self) -> usize {
        let used = self.deadline_at() + if self.flags & DEADLINE == 0 { 0 } else { 8 };
        let step =
            if (129..=64 << 10).contains(&used) { 1 << ((used - 1).ilog2() - 2) } else { 16 };
        (used + step - 1) & !(step - 1)
    }

    #[inline]
    fn layout(self) -> Layout {
        Layout::from_size_align(self.allocated_bytes(), ALIGN).expect("lengths fit in 32 bits")
    }
}

impl Entry {
    #[inline]
    pub fn new(key: &[u8], contents: Contents, deadline_ms: Option<u64>) -> Self {
        let header = Header::new(key.len(), &contents, deadline_ms.is_some());
        // SAFETY: the layout's size is at least that of a header, so not zero.
        let base = allocated(unsafe { alloc::alloc(header.layout()) }, header);
        // SAFETY: the allocation is new, and sized for `header`, which describes these arguments.
        unsafe {
            ptr::copy_nonoverlapping(key.as_ptr(), base.as_ptr().add(header.key_at()), key.len());
            fill(base.as_ptr(), header, contents, deadline_ms);
        }
        Self(base)
    }

    /// Replaces the value and deadline, in place if they fit. Returns the paged value it held.
    #[inline(always)]
    pub fn replace(&mut self, contents: Contents, deadline_ms: Option<u64>) -> Option<Paged> {
        let previous = self.take_paged();
        let old = self.header();
        let new = Header::new(old.key_len, &contents, deadline_ms.is_some());
        if new.key_at() == old.key_at() && new.allocated_bytes() == old.allocated_bytes() {
            // SAFETY: the allocation has the size that `new` implies, and the key stays where it is.
            // `contents` cannot borrow from it, since `self` is borrowed mutably.
            unsafe { fill(self.base(), new, contents, deadline_ms) };
        } else {
            let marks = self.word() & !ADDRESS;
            *self = Self::new(self.key(), contents, deadline_ms);
            self.set_marks(!ADDRESS, marks);
        }
        previous
    }

    /// Leaves the value where it is, unless the entry needs an allocation of another size.
    #[inline]
    pub fn set_deadline(&mut self, deadline_ms: Option<u64>) {
        let (old, flag) = (self.header(), if deadline_ms.is_some() { DEADLINE } else { 0 });
        let new = Header { flags: old.flags & !DEADLINE | flag, ..old };
        if new.allocated_bytes() != old.allocated_bytes() {
            let marks = self.word() & !ADDRESS;
            // SAFETY: `old` gives the layout that this was allocated with. Both sizes hold all but
            // the deadline, and a paged value may be moved like any other.
            let base = unsafe { alloc::realloc(self.base(), old.layout(), new.allocated_bytes()) };
            self.0 = allocated(base, new);
            self.set_marks(!ADDRESS, marks);
        }
        // SAFETY: the allocation has the size that `new` implies.
        unsafe {
            *self.base() = new.flags;
            write_deadline(self.base(), new, deadline_ms);
        }
    }

    /// Moves an entry with a packed value to a new allocation of the same size.
    pub fn relocate(&mut self) {
        let ValueRef::Packed(kind, bytes) = self.value() else { return };
        let mut moved = Self::new(self.key(), Contents::Packed(kind, bytes), self.deadline_ms());
        moved.set_marks(!ADDRESS, self.word() & !ADDRESS);
        *self = moved;
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let header = self.header();
        // SAFETY: the header describes the allocation.
        unsafe { slice::from_raw_parts(self.base().add(header.key_at()), header.key_len) }
    }

    #[inline(always)]
    pub fn value(&self) -> ValueRef<'_> {
        let header = self.header();
        if let Some(cell) = self.paged_cell() {
            // SAFETY: the cell is initialised, and only `&mut self` methods write to it.
            return ValueRef::Paged(unsafe { &*cell }.as_ref().expect("a taken value is put back"));
        }
        let start = header.key_at() + header.key_len;
        // SAFETY: the header describes the allocation.
        let bytes = unsafe { slice::from_raw_parts(self.base().add(start), header.value_len) };
        ValueRef::Packed(Kind::from_code(header.flags & KIND).expect("written from a kind"), bytes)
    }

    /// Moves a paged value out. The entry must then be dropped or given a value with `replace`.
    #[inline]
    pub fn take_paged(&mut self) -> Option<Paged> {
        // SAFETY: the cell is initialised, and `self` is borrowed mutably.
        self.paged_cell().and_then(|cell| unsafe { &mut *cell }.take())
    }

    #[inline(always)]
    pub fn deadline_ms(&self) -> Option<u64> {
        let header = self.header();
        // SAFETY: with this flag set, eight bytes follow the value.
        let read =
            || unsafe { self.base().add(header.deadline_at()).cast::<u64>().read_unaligned() };
        (header.flags & DEADLINE != 0).then(read)
    }

    /// What `count` says of the value. For a long packed one it is asked once after each change.
    #[inline]
    pub fn remembered_count(&self, count: impl FnOnce() -> usize) -> usize {
        if self.header().flags & (LONG | PAGED) != LONG {
            return count();
        }
        // SAFETY: a long header has these two bytes, which `fill` has set and no slice covers. An
        // entry is not `Sync`, so no other thread uses them.
        let cell = unsafe { &*self.base().add(COUNT_AT).cast::<Cell<[u8; 2]>>() };
        match u16::from_ne_bytes(cell.get()) {
            0 => {
                let count = count();
                cell.set(u16::try_from(count).unwrap_or(0).to_ne_bytes());
                count
            }
            known => known.into(),
        }
    }

    /// Whether the value was last changed in place, which makes Redis call a string `raw`.
    pub fn is_edited(&self) -> bool {
        self.header().flags & EDITED != 0
    }

    /// Lasts until the next `replace` or `relocate`.
    #[inline]
    pub fn mark_edited(&mut self) {
        // SAFETY: the flags are the first byte, and this one does not affect the layout.
        unsafe { *self.base() |= EDITED };
    }

    /// The memory that the key and its value hold.
    #[inline(always)]
    pub fn heap_bytes(&self) -> usize {
        let paged = if let ValueRef::Paged(paged) = self.value() { paged.heap_bytes() } else { 0 };
        self.header().allocated_bytes() + paged
    }

    /// Sixteen bits of the key's hash.
    #[inline]
    pub fn tag(&self) -> u16 {
        (self.word() >> TAG_SHIFT) as u16
    }

    #[inline]
    pub fn set_tag(&mut self, tag: u16) {
        self.set_marks(usize::MAX << TAG_SHIFT, usize::from(tag) << TAG_SHIFT);
    }

    /// Differs from its table's epoch while a capture has yet to copy the entry.
    #[inline]
    pub fn epoch(&self) -> bool {
        self.word() & EPOCH != 0
    }

    #[inline]
    pub fn set_epoch(&mut self, epoch: bool) {
        self.set_marks(EPOCH, if epoch { EPOCH } else { 0 });
    }

    /// Whether the key or any of its elements has a deadline.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.word() & TIMED != 0
    }

    #[inline]
    pub fn set_timed(&mut self, timed: bool) {
        self.set_marks(TIMED, if timed { TIMED } else { 0 });
    }

    /// Starts loading the front of the entry into the cache.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.base());
        prefetch(self.base().wrapping_add(64));
    }

    #[inline]
    pub fn prefetch_key(&self) {
        prefetch(self.base());
    }

    #[inline]
    fn word(&self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    fn set_marks(&mut self, mask: usize, marks: usize) {
        let marked = self.0.as_ptr().map_addr(|word| word & !mask | marks);
        self.0 = NonNull::new(marked).expect("marks leave the address alone");
    }

    #[inline]
    fn base(&self) -> *mut u8 {
        self.0.as_ptr().map_addr(|word| word & ADDRESS)
    }

    #[inline]
    fn header(&self) -> Header {
        let base = self.base();
        // SAFETY: `fill` wrote the flags, and then the lengths in the width that the flags give.
        unsafe {
            let flags = *base;
            if flags & LONG == 0 {
                Header { flags, key_len: (*base.add(1)).into(), value_len: (*base.add(2)).into() }
            } else {
                let [key_len, value_len] = base.add(1).cast::<[u32; 2]>().read_unaligned();
                Header { flags, key_len: key_len as usize, value_len: value_len as usize }
            }
        }
    }

    #[inline]
    fn paged_cell(&self) -> Option<*mut Option<Paged>> {
        (self.header().flags & PAGED != 0).then(|| self.base().wrapping_add(PAGED_AT).cast())
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        drop(self.take_paged());
        // SAFETY: the header gives the layout that this was allocated with.
        unsafe { alloc::dealloc(self.base(), self.header().layout()) };
    }
}

#[inline]
fn allocated(base: *mut u8, header: Header) -> NonNull<u8> {
    assert!(base.addr() & !ADDRESS == 0, "heap addresses fit in 48 bits");
    NonNull::new(base).unwrap_or_else(|| alloc::handle_alloc_error(header.layout()))
}

/// Writes all but the key.
///
/// # Safety
/// `base` is an aligned allocation of `header`'s size that holds no paged value, and `header`
/// was made from `contents` and `deadline_ms`.
#[inline]
unsafe fn fill(base: *mut u8, header: Header, contents: Contents, deadline_ms: Option<u64>) {
    // SAFETY: every write lies inside the layout of `header`, as the caller promises.
    unsafe {
        *base = header.flags;
        if header.flags & LONG == 0 {
            base.add(1).cast::<[u8; 2]>().write([header.key_len as u8, header.value_len as u8]);
        } else {
            let lengths = [header.key_len as u32, header.value_len as u32];
            base.add(1).cast::<[u32; 2]>().write_unaligned(lengths);
            base.add(COUNT_AT).cast::<u16>().write_unaligned(0);
        }
        match contents {
            Contents::Packed(_, bytes) => {
                let value = base.add(header.key_at() + header.key_len);
                ptr::copy_nonoverlapping(bytes.as_ptr(), value, bytes.len());
            }
            Contents::Paged(paged) => base.add(PAGED_AT).cast::<Option<Paged>>().write(Some(paged)),
        }
        write_deadline(base, header, deadline_ms);
    }
}

/// # Safety
/// `base` is an allocation of `header`'s size, which has room for a deadline if one is given.
#[inline]
unsafe fn write_deadline(base: *mut u8, header: Header, deadline_ms: Option<u64>) {
    if let Some(deadline_ms) = deadline_ms {
        // SAFETY: as the caller promises.
        unsafe { base.add(header.deadline_at()).cast::<u64>().write_unaligned(deadline_ms) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_comes_and_goes_at_every_size_and_leaves_the_rest() {
        for len in 0..700 {
            let value = Vec::from_iter((0..len).map(|at| at as u8));
            let mut entry = Entry::new(b"key", Contents::Packed(Kind::String, &value), None);
            entry.set_tag(0xabcd);
            entry.set_epoch(true);
            entry.mark_edited();
            for deadline_ms in [Some(u64::MAX), Some(7), None, Some(8)] {
                entry.set_deadline(deadline_ms);
                assert_eq!((entry.key(), entry.deadline_ms()), (&b"key"[..], deadline_ms));
                assert!(matches!(entry.value(), ValueRef::Packed(Kind::String, it) if it == value));
                assert!(entry.tag() == 0xabcd && entry.epoch() && entry.is_edited(), "{len}");
            }
        }
    }

    #[test]
    fn a_count_is_remembered_until_the_value_changes() {
        let long = || Contents::Packed(Kind::String, &[1; 300]);
        let mut entry = Entry::new(b"key", long(), None);
        assert_eq!([5, 6].map(|count| entry.remembered_count(|| count)), [5, 5]);
        entry.replace(long(), None);
        assert_eq!([1 << 16, 7, 8].map(|it| entry.remembered_count(|| it)), [1 << 16, 7, 7]);
    }
}
