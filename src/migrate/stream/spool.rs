//! A queue between a thread that receives and one that applies. It never makes the first wait.
//!
//! Redis drops a replica that reads too slowly, so what does not fit in memory goes to files
//! without a name, each of which is freed once it has been read.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread::{self, Thread};

use parking_lot::Mutex;

/// Small pushes are joined up to this size.
const PIECE_BYTES: usize = 256 << 10;
const FILE_BYTES: u64 = if cfg!(test) { 1 << 20 } else { 64 << 20 };

/// `N` is news that comes between the bytes.
pub struct Spool<N> {
    state: Mutex<State<N>>,
    max_memory_bytes: usize,
    reader: Thread,
}

pub enum Piece<N> {
    /// One or more whole pushes.
    Bytes(Vec<u8>),
    News(N),
}

struct State<N> {
    queue: VecDeque<Stored<N>>,
    memory_bytes: usize,
}

enum Stored<N> {
    InMemory(Piece<N>),
    OnDisk { file: Arc<File>, at: u64, len: usize },
}

impl<N> Spool<N> {
    /// The calling thread is unparked at each push.
    pub fn new(max_memory_bytes: usize) -> Self {
        let state = Mutex::new(State { queue: VecDeque::new(), memory_bytes: 0 });
        Self { state, max_memory_bytes, reader: thread::current() }
    }

    pub fn announce(&self, news: N) {
        self.state.lock().queue.push_back(Stored::InMemory(Piece::News(news)));
        self.reader.unpark();
    }

    pub fn pop(&self) -> io::Result<Option<Piece<N>>> {
        let mut state = self.state.lock();
        match state.queue.pop_front() {
            None => Ok(None),
            Some(Stored::InMemory(piece)) => {
                if let Piece::Bytes(bytes) = &piece {
                    state.memory_bytes -= bytes.len();
                }
                Ok(Some(piece))
            }
            Some(Stored::OnDisk { file, at, len }) => {
                drop(state);
                let mut bytes = vec![0; len];
                file.read_exact_at(&mut bytes, at).map(|()| Some(Piece::Bytes(bytes)))
            }
        }
    }
}

/// The end that bytes go in at.
pub struct Inlet<N> {
    pub spool: Arc<Spool<N>>,
    /// The file that is being filled, and its length.
    file: Option<(Arc<File>, u64)>,
}

impl<N> Inlet<N> {
    pub fn new(spool: Arc<Spool<N>>) -> Self {
        Self { spool, file: None }
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.spool.state.lock();
        if state.memory_bytes + bytes.len() <= self.spool.max_memory_bytes {
            state.memory_bytes += bytes.len();
            match state.queue.back_mut() {
                Some(Stored::InMemory(Piece::Bytes(last)))
                    if last.len() + bytes.len() <= PIECE_BYTES =>
                {
                    last.extend_from_slice(bytes)
                }
                _ => state.queue.push_back(Stored::InMemory(Piece::Bytes(bytes.into()))),
            }
        } else {
            drop(state);
            let (file, at) = match self.file.take() {
                Some((file, len)) if len < FILE_BYTES => (file, len),
                _ => (Arc::new(tempfile::tempfile()?), 0),
            };
            file.write_all_at(bytes, at)?;
            self.file = Some((file.clone(), at + bytes.len() as u64));
            let mut state = self.spool.state.lock();
            match state.queue.back_mut() {
                Some(Stored::OnDisk { len, .. }) if at > 0 && *len + bytes.len() <= PIECE_BYTES => {
                    *len += bytes.len()
                }
                _ => state.queue.push_back(Stored::OnDisk { file, at, len: bytes.len() }),
            }
        }
        self.spool.reader.unpark();
        Ok(())
    }
}

impl<N> io::Write for Inlet<N> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_and_news_keep_their_order_through_memory_and_files() {
        let (spool, mut random) = (Arc::new(Spool::new(100_000)), fastrand::Rng::with_seed(1));
        let (mut inlet, mut pushed, mut popped) =
            (Inlet::new(spool.clone()), Vec::new(), Vec::new());
        let mut pop = || {
            spool.pop().unwrap().map(|piece| match piece {
                Piece::Bytes(bytes) => popped.extend(bytes),
                Piece::News(position) => assert_eq!(position, popped.len()),
            })
        };
        for round in 0..600 {
            let bytes = vec![round as u8; random.usize(1..40_000)];
            inlet.push(&bytes).unwrap();
            pushed.extend(bytes);
            assert!(spool.state.lock().memory_bytes <= 100_000);
            match random.u8(..20) {
                0 => spool.announce(pushed.len()),
                1..3 => _ = pop(),
                _ => {}
            }
        }
        while pop().is_some() {}
        assert!(popped == pushed);
    }
}
