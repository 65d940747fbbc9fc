//! A batch of requests with their commands looked up, which needs no lock.

use smallvec::SmallVec;

use super::command::Action;
use super::{Command, Session, table, warm};
use crate::keyspace::{Keyspace, MAX_PREFETCHED_KEYS};
use crate::resp::{Batch, Request};
use crate::value::is_same;

/// Enough to overlap the cache misses of lookups, and few enough to keep the lock briefly.
pub const MAX_BATCH_REQUESTS: usize = 32;

pub struct Plan<'a> {
    batch: &'a Batch<'a>,
    commands: [Option<&'static Command>; MAX_BATCH_REQUESTS],
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(batch: &'a Batch<'a>) -> Self {
        let mut commands = [None; MAX_BATCH_REQUESTS];
        // Pipelines tend to repeat one command.
        let mut previous: Option<(&[u8], &'static Command)> = None;
        for (slot, request) in commands.iter_mut().zip(batch.iter()) {
            let Some(&name) = request.args.first() else { continue };
            *slot = match previous {
                Some((same, command)) if is_same(same, name) => Some(command),
                _ => table::find(request.args),
            };
            let repeatable = |command: &&Command| {
                command.name.len() == name.len() && command.subcommands.is_empty()
            };
            previous = slot.filter(repeatable).map(|command| (name, command));
        }
        Self { batch, commands }
    }

    /// Whether running this may add to the log.
    pub fn may_write(&self, session: &Session) -> bool {
        let queued = session.transaction.as_ref().is_some_and(|queue| queue.may_write);
        // An unknown name may be a renamed write.
        self.commands[..self.batch.len()].iter().any(|command| {
            command.is_none_or(|command| match command.action {
                Action::Exec => queued,
                _ => command.may_write(),
            })
        })
    }

    pub fn may_publish(&self) -> bool {
        self.commands.iter().flatten().any(|command| command.publishes())
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (Request<'a>, Option<&'static Command>)> {
        self.batch.iter().zip(self.commands.iter().copied())
    }

    /// Like one item of `iter`, after the byte of the batch at which it starts.
    #[inline]
    pub(super) fn get(&self, index: usize) -> (usize, (Request<'a>, Option<&'static Command>)) {
        let (at, request) = self.batch.get(index);
        (at, (request, self.commands[index]))
    }

    #[inline]
    pub(super) fn prefetch<I>(keyspace: &Keyspace, running: impl Fn() -> I)
    where
        I: Iterator<Item = (Request<'a>, Option<&'static Command>)>,
    {
        let running = || running().filter_map(|(request, command)| Some((command?, request.args)));
        let mut keys = SmallVec::<[_; MAX_PREFETCHED_KEYS]>::new();
        for (command, args) in running() {
            command.keys.visit(args, |key| {
                (keys.len() < MAX_PREFETCHED_KEYS).then(|| keys.push(key)).is_some()
            });
        }
        if keys.len() > 1 {
            keyspace.prefetch(keys.iter().copied());
            warm::elements(keyspace, running());
        }
    }
}
