//! What few requests leave to do: withholding the reply, adding the client's own mail, closing.

use crate::engine::session::Replies;
use crate::engine::{Engine, Flow, Session};
use crate::resp::Reply;

impl Engine {
    #[inline]
    pub(in crate::engine) fn needs_follow_up(&self, session: &Session) -> bool {
        self.clients.records.has_posted || session.needs_follow_up
    }

    #[cold]
    pub(in crate::engine) fn follow_up(
        &mut self,
        session: &mut Session,
        reply: &mut Reply,
        reply_start: usize,
        flow: &mut Flow,
    ) {
        session.apply_reply_mode(reply, reply_start, flow);
        let is_client = session.last_command.is_some_and(|name| name.starts_with("client|"));
        session.has_sent_caching &= is_client || session.transaction.is_some();
        session.needs_follow_up = session.replies != Replies::On || session.has_sent_caching;
        if session.is_closing {
            *flow = Flow::Close;
        }
        if std::mem::take(&mut self.clients.records.has_posted) {
            self.move_mail(session, reply);
        }
    }
}

impl Session {
    /// Drops the reply from `reply_start` on, if CLIENT REPLY has asked for that.
    pub(in crate::engine) fn apply_reply_mode(
        &mut self,
        reply: &mut Reply,
        reply_start: usize,
        flow: &mut Flow,
    ) {
        // Confirmations of subscriptions are pushes, not replies.
        let is_push = self.last_command.is_some_and(|name| name.ends_with("subscribe"));
        if self.replies != Replies::On && !is_push {
            reply.truncate(reply_start);
            if let Flow::Block(block) = flow {
                block.is_silent = true;
            }
        }
        self.replies = match self.replies {
            Replies::SkipNext => Replies::SkipThis,
            Replies::SkipThis => Replies::On,
            lasting => lasting,
        };
    }
}
