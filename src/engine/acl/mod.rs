//! Who may run what.

use super::{Args, Command, Engine, Error, Outcome, Session};

/// Where a command comes from, for ACL LOG and the text of a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Client,
    Transaction,
    Script,
}

/// The default is the user `default`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UserId(u64);

#[derive(Default)]
pub struct Acl {}

impl Acl {
    pub fn name_of(&self, _: UserId) -> &[u8] {
        b"default"
    }
}

impl Engine {
    /// Checks that the session's user may run this. The number of arguments has been checked.
    #[inline]
    pub(super) fn authorize(
        &mut self,
        session: &Session,
        command: &'static Command,
        _args: Args,
        _context: Context,
    ) -> Outcome {
        if !session.authenticated && !command.before_auth && self.config.requirepass.is_some() {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        Ok(())
    }
}
