//! The containers behind the paged forms. Cloning one shares its pages; a write copies one page.

pub mod deque;
pub mod strip;
pub mod table;
pub mod tree;

use triomphe::Arc;

pub use super::prefetch::touch;

/// What an `Arc` adds to its contents.
const COUNTER_BYTES: usize = size_of::<usize>();

/// The largest page that takes no more memory than one of `bytes`: the allocator has four sizes
/// per doubling.
fn page_capacity(bytes: usize) -> usize {
    let total = bytes + COUNTER_BYTES;
    total.next_multiple_of((total.next_power_of_two() / 8).max(16)) - COUNTER_BYTES
}

/// A page of zeros, after `fill` has written to it.
#[inline]
fn new_page(bytes: usize, fill: impl FnOnce(&mut [u8])) -> Arc<[u8]> {
    let mut page: Arc<[u8]> = match [0; 4096].get(..bytes) {
        Some(zeros) => zeros.into(),
        None => std::iter::repeat_n(0, bytes).collect(),
    };
    fill(Arc::get_mut(&mut page).expect("it is new"));
    page
}

/// A page of `bytes` that starts with `front` and ends with `back`.
fn page_between(front: &[u8], back: &[u8], bytes: usize) -> Arc<[u8]> {
    new_page(bytes, |page| {
        page[..front.len()].copy_from_slice(front);
        page[bytes - back.len()..].copy_from_slice(back);
    })
}

/// The items, copied first if another owner shares them.
#[inline]
fn unshare<T: Clone>(shared: &mut Arc<[T]>) -> &mut [T] {
    if !shared.is_unique() {
        *shared = shared.to_vec().into();
    }
    Arc::get_mut(shared).expect("it has one owner")
}
