//! The tasks whose replies wait for the log. Each is woken once, when its own offset is acknowledged.

use std::task::{Poll, Waker};

use parking_lot::Mutex;

use crate::log::Log;

#[derive(Default)]
pub struct HeldReplies(Mutex<Vec<(u64, Waker)>>);

impl HeldReplies {
    /// Must stay on one task, whose waker is taken once.
    pub fn wait(&self, log: &Log, offset: u64) -> impl Future<Output = ()> {
        let mut is_listed = false;
        std::future::poll_fn(move |context| {
            // Listing comes first, so that `release` either finds the task or has been overtaken.
            if !std::mem::replace(&mut is_listed, true) {
                self.0.lock().push((offset, context.waker().clone()));
            }
            if log.acknowledged() >= offset { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    /// Must follow each advance of what the log has acknowledged.
    pub fn release(&self, log: &Log) {
        let (mut waiting, acknowledged) = (self.0.lock(), log.acknowledged());
        let due = waiting.extract_if(.., |(offset, _)| *offset <= acknowledged);
        due.for_each(|(_, task)| task.wake());
    }
}
