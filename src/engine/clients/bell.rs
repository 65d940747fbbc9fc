//! How the engine gets a connection's attention.
//!
//! A task's waker never changes, so it is given once, and listening costs one atomic load.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Poll, Waker};

pub struct Bell {
    task: Waker,
    /// Changed only under the engine's lock.
    is_ringing: AtomicBool,
    is_closed: AtomicBool,
    /// What the connection holds that its socket has refused to take so far.
    pub unsent_bytes: AtomicUsize,
    /// The memory of the replies that it is sending, which it keeps until the last byte has gone.
    pub held_bytes: AtomicUsize,
    /// Requests that cannot run yet: unfinished, queued, or behind one that waits.
    pub waiting_input_bytes: AtomicUsize,
}

impl Bell {
    /// A bell that only the calling task may listen to.
    pub async fn for_this_task() -> Self {
        Self {
            task: std::future::poll_fn(|context| Poll::Ready(context.waker().clone())).await,
            is_ringing: false.into(),
            is_closed: false.into(),
            unsent_bytes: 0.into(),
            held_bytes: 0.into(),
            waiting_input_bytes: 0.into(),
        }
    }

    /// Whether `Engine::collect` has something for the connection.
    #[inline]
    pub fn is_ringing(&self) -> bool {
        self.is_ringing.load(Acquire)
    }

    /// Whether the connection must end at once.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    pub fn rung(&self) -> impl Future<Output = ()> {
        std::future::poll_fn(|_| if self.is_ringing() { Poll::Ready(()) } else { Poll::Pending })
    }

    pub fn closed(&self) -> impl Future<Output = ()> {
        std::future::poll_fn(|_| if self.is_closed() { Poll::Ready(()) } else { Poll::Pending })
    }

    #[inline]
    pub(in crate::engine) fn ring(&self) {
        if !self.is_ringing.load(Relaxed) {
            self.is_ringing.store(true, Release);
            self.task.wake_by_ref();
        }
    }

    pub(super) fn silence(&self) {
        self.is_ringing.store(false, Relaxed);
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Release);
        self.task.wake_by_ref();
    }
}
