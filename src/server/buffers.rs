//! Large buffers, which connections borrow for as long as a request or a reply needs them.
//!
//! Growing a new one each time costs more in page faults than the copy into it, and keeping one for
//! each connection would hold memory for idle clients.

use parking_lot::Mutex;

/// A connection keeps a buffer up to this size for itself.
pub const OWN_BYTES: usize = 64 << 10;
const MAX_LENT_BYTES: usize = 8 << 20;
const MAX_SPARE_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Buffers(Mutex<Spare>);

#[derive(Default)]
struct Spare {
    /// The last is the likeliest to be in the processor's cache.
    buffers: Vec<Vec<u8>>,
    bytes: usize,
    /// How many at the front have not been lent since the last `drop_unused`.
    unused: usize,
}

impl Buffers {
    /// Moves a small buffer's contents to a large one, if there is one to spare.
    pub fn enlarge(&self, buffer: &mut Vec<u8>) {
        if buffer.capacity() > OWN_BYTES {
            return;
        }
        let mut spare = self.0.lock();
        let Some(mut large) = spare.buffers.pop() else { return };
        spare.bytes -= large.capacity();
        spare.unused = spare.unused.min(spare.buffers.len());
        drop(spare);
        large.extend_from_slice(buffer);
        *buffer = large;
    }

    /// Empties the buffer, and takes it if it is a large one.
    #[inline]
    pub fn clear(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
        if buffer.capacity() > OWN_BYTES {
            self.keep(std::mem::take(buffer));
        }
    }

    pub fn drop_unused(&self) {
        let mut spare = self.0.lock();
        let count = spare.unused;
        let unused: Vec<_> = spare.buffers.drain(..count).collect();
        spare.bytes -= unused.iter().map(Vec::capacity).sum::<usize>();
        spare.unused = spare.buffers.len();
        drop(spare);
    }

    fn keep(&self, buffer: Vec<u8>) {
        let mut spare = self.0.lock();
        if buffer.capacity() <= MAX_LENT_BYTES.min(MAX_SPARE_BYTES - spare.bytes) {
            spare.bytes += buffer.capacity();
            spare.buffers.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_lent_without_its_old_bytes_and_dropped_once_unused() {
        let (buffers, mut first, mut second) = (Buffers::default(), vec![1; 1 << 20], vec![2; 3]);
        buffers.clear(&mut first);
        buffers.drop_unused();
        buffers.enlarge(&mut second);
        assert_eq!((first.capacity(), second.capacity(), &second[..]), (0, 1 << 20, &[2; 3][..]));

        buffers.clear(&mut second);
        buffers.drop_unused();
        buffers.drop_unused();
        buffers.enlarge(&mut second);
        assert_eq!(second.capacity(), 0);
    }
}
