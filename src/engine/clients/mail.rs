//! What reaches a client unasked: messages, invalidations and MONITOR's lines.
//!
//! - Mail stays under the engine's lock until its connection collects it, before and after each of
//!   its own requests. So mail and replies leave in the order in which they came about.
//! - Mail carries the log offset that it must wait for, as a reply does.

use ahash::HashMap;

use super::Record;
use super::eviction::Budget;
use crate::config::OutputLimit;
use crate::resp::Protocol;

#[derive(Default)]
pub(super) struct Records {
    pub by_id: HashMap<u64, Record>,
    /// Whether any client, and so perhaps the one being served, has been sent something.
    pub has_posted: bool,
    pub overflows: u64,
    pub budget: Budget,
}

/// The terms on which mail is sent.
#[derive(Clone, Copy)]
pub struct Postage {
    pub wait_offset: u64,
    pub limit: OutputLimit,
}

impl Records {
    /// Sends an encoded array, which RESP3 marks as a push.
    #[inline]
    pub fn push(&mut self, id: u64, array: &[u8], postage: Postage) {
        let marker = |protocol| if protocol == Protocol::Resp3 { b'>' } else { b'*' };
        self.post(id, marker, &array[1..], postage);
    }

    #[inline]
    pub fn post(
        &mut self,
        id: u64,
        marker: impl Fn(Protocol) -> u8,
        rest: &[u8],
        postage: Postage,
    ) {
        let Some(record) = self.by_id.get_mut(&id) else { return };
        if record.bell.is_closed() {
            return;
        }
        if postage.limit.is_broken_by(record.output_bytes() + rest.len()) {
            return self.close_for_overflow(id);
        }
        record.mail.push(marker(record.protocol));
        record.mail.extend_from_slice(rest);
        record.mail_offset = record.mail_offset.max(postage.wait_offset);
        record.bell.ring();
        self.has_posted = true;
        self.note_output(rest.len());
    }

    #[cold]
    pub fn close_for_overflow(&mut self, id: u64) {
        self.close_for(id, "whose output passed client-output-buffer-limit. Have it read sooner");
        self.overflows += 1;
    }

    pub fn close_for(&mut self, id: u64, why: &str) {
        let Some(record) = self.by_id.get_mut(&id) else { return };
        let peer = &record.endpoints.peer;
        tracing::warn!("Closing client {id} at {peer}, {why}, or raise that");
        record.mail = Vec::new();
        record.bell.close();
    }
}
