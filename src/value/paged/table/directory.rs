//! A vector whose clones share all but its last few items.

use triomphe::Arc;

use crate::value::paged::unshare;

const CHUNK_ITEMS: usize = 256;

/// Cloning costs a step per chunk, and the next write to an item clones that item's chunk.
#[derive(Clone, Default)]
pub struct Directory<T> {
    chunks: Vec<Arc<[T]>>,
    /// Unshared, so that a short directory is one hop from its items.
    tail: Vec<T>,
}

impl<T: Clone + Default> Directory<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.chunks.len() * CHUNK_ITEMS + self.tail.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.chunks.capacity() * size_of::<Arc<[T]>>()
            + (self.chunks.len() * CHUNK_ITEMS + self.tail.capacity()) * size_of::<T>()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        match self.chunks.get(index / CHUNK_ITEMS) {
            Some(chunk) => chunk.get(index % CHUNK_ITEMS),
            None => self.tail.get(index - self.chunks.len() * CHUNK_ITEMS),
        }
    }

    #[inline]
    pub fn edit(&mut self, index: usize) -> &mut T {
        let chunked = self.chunks.len() * CHUNK_ITEMS;
        match self.chunks.get_mut(index / CHUNK_ITEMS) {
            Some(chunk) => &mut unshare(chunk)[index % CHUNK_ITEMS],
            None => &mut self.tail[index - chunked],
        }
    }

    pub fn push(&mut self, item: T) {
        if self.tail.len() == CHUNK_ITEMS {
            self.chunks.push(std::mem::take(&mut self.tail).into());
        }
        self.tail.push(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        if self.tail.is_empty() {
            self.tail = unshare(&mut self.chunks.pop()?).iter_mut().map(std::mem::take).collect();
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
        if self.tail.capacity() > self.tail.len() * 4 {
            self.tail.shrink_to(self.tail.len() * 2);
        }
        self.tail.pop()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter()).chain(&self.tail)
    }
}
