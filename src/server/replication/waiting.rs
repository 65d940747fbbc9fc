//! WAIT and WAITAOF.

use std::time::{Duration, Instant};

use super::Replica;
use crate::engine::{Answer, Error, Wait};
use crate::resp::Reply;
use crate::server::Server;

/// Under `everysec`, a sync of the local log wakes nobody.
const RECHECK: Duration = Duration::from_millis(10);

/// Who has a write.
#[derive(Clone, Copy)]
pub struct Confirmed {
    locally: Option<bool>,
    replicas: usize,
    pub is_enough: bool,
}

impl Confirmed {
    pub fn reply(self, reply: &mut Reply) {
        if let Some(locally) = self.locally {
            reply.array(2);
            reply.integer(locally);
        }
        reply.integer(self.replicas);
    }
}

impl Server {
    pub(in crate::server) fn confirmed(&self, wait: &Wait) -> Confirmed {
        let has_it = |replica: &&Replica| {
            let offset =
                if wait.synced_locally.is_some() { replica.synced } else { Some(replica.applied) };
            replica.counts() && offset >= Some(wait.repl_offset)
        };
        let replicas = self.replication.state.lock().replicas.iter().filter(has_it).count();
        let is_synced = || {
            self.config.read().appendonly
                && self.store.log.synced().is_some_and(|end| end.repl_offset >= wait.repl_offset)
        };
        let locally = wait.synced_locally.map(|_| is_synced());
        Confirmed {
            locally,
            replicas,
            is_enough: replicas >= wait.replicas && locally >= wait.synced_locally,
        }
    }

    pub(in crate::server) async fn wait_for_replicas(&self, wait: Wait) -> Result<Answer, Error> {
        let deadline = wait.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            let acknowledged = self.replication.acknowledged.notified();
            if self.replication.state.lock().upstream.is_some() {
                return Err(Error::UNBLOCKED_BY_ROLE);
            }
            let confirmed = self.confirmed(&wait);
            let left = deadline.map_or(Duration::MAX, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            if confirmed.is_enough || left.is_zero() {
                return Ok(Box::new(move |reply| confirmed.reply(reply)));
            }
            self.ask_for_acknowledgements(wait.repl_offset);
            let pause = if confirmed.locally == Some(false) { left.min(RECHECK) } else { left };
            let _ = tokio::time::timeout(pause, acknowledged).await;
        }
    }

    /// One request serves all who wait for what comes before it.
    fn ask_for_acknowledgements(&self, repl_offset: u64) {
        let state = self.replication.state.lock();
        if state.replicas.is_empty() || state.asked_at >= Some(repl_offset) {
            return;
        }
        drop(state);
        self.store.with_engine(|engine| {
            self.replication.state.lock().asked_at = Some(engine.journal.repl_offset());
            engine.broadcast(&["REPLCONF", "GETACK", "*"]);
        });
        self.store.log.write_soon();
    }
}
