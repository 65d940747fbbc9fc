//! Closes clients that have been idle, or over their soft output limit, for too long, and
//! those that hold the most while all are over their common budget.

use super::State;
use crate::engine::Engine;

const TEND_INTERVAL_MS: u64 = 500;
/// A longer time between two rounds was a stall or a jump of the clock, and no client's idleness.
const MAX_TEND_GAP_MS: u64 = 5000;

impl Engine {
    /// To be called several times a second.
    pub fn tend_clients(&mut self) {
        let (now_ms, clients, config) = (self.keyspace.now_ms(), &mut self.clients, &self.config);
        clients.pause.follow_clock(now_ms);
        let gap_ms = now_ms.abs_diff(clients.tended_ms);
        if gap_ms < TEND_INTERVAL_MS {
            return;
        }
        if clients.tended_ms > 0 && gap_ms > MAX_TEND_GAP_MS {
            clients.records.by_id.values_mut().for_each(|record| record.restart_timers(now_ms));
        }
        clients.tended_ms = now_ms;
        let mut overflowing = Vec::new();
        for record in clients.records.by_id.values_mut() {
            let listens = record.is_subscribed() || record.is_monitor;
            let limits = config.output_limits;
            if record.has_outstayed(if listens { limits.pubsub } else { limits.normal }, now_ms) {
                overflowing.push(record.id);
            }
            let idle_ms = now_ms.saturating_sub(record.active_ms);
            let is_idle = config.timeout_seconds > 0 && idle_ms > config.timeout_seconds * 1000;
            if is_idle && !listens && record.state == State::Running {
                record.bell.close();
            }
        }
        overflowing.into_iter().for_each(|id| clients.records.close_for_overflow(id));
        clients.records.evict_over_budget();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;
    use std::task::{Context, Poll, Waker};
    use std::time::Duration;

    use crate::config::Config;
    use crate::engine::{Bell, Endpoints, Engine, Session, table};
    use crate::keyspace::{KeyHasher, Keyspace};

    const NOW_MS: u64 = 1 << 40;
    const HOUR_MS: u64 = 3_600_000;

    fn connected(config: Config) -> (Engine, Session, Arc<Bell>) {
        let mut engine = Engine::new(Keyspace::new(1, KeyHasher::new(1)), config);
        tend_at(&mut engine, NOW_MS);
        let polled = pin!(Bell::for_this_task()).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(bell) = polled.map(Arc::new) else { panic!("making a bell does not wait") };
        let session = engine.connect(Endpoints::default(), bell.clone()).unwrap();
        (engine, session, bell)
    }

    fn tend_at(engine: &mut Engine, now_ms: u64) {
        engine.keyspace.set_time(now_ms, true);
        engine.tend_clients();
    }

    #[test]
    fn a_clock_that_is_set_back_neither_lengthens_a_pause_nor_brings_one_back() {
        let (mut engine, session, _) = connected(Config::default());
        let (ping, second) = (table::find(&[b"PING"]).unwrap(), Duration::from_secs(1));
        engine.clients.pause(NOW_MS, second, false);
        engine.keyspace.set_time(NOW_MS - HOUR_MS, true);
        assert_eq!(engine.held_for(ping, &session), Some(second));
        engine.tend_clients();
        assert_eq!(engine.held_for(ping, &session), Some(second));

        tend_at(&mut engine, NOW_MS - HOUR_MS + 1000);
        engine.keyspace.set_time(NOW_MS - 2 * HOUR_MS, true);
        assert_eq!(engine.held_for(ping, &session), None);
        engine.tend_clients();
        assert!(!engine.clients.is_paused(NOW_MS - 2 * HOUR_MS));
    }

    #[test]
    fn a_jump_of_the_clock_restarts_the_idle_timeout() {
        for jumped_ms in [NOW_MS + HOUR_MS, NOW_MS - HOUR_MS] {
            let (mut engine, _, bell) =
                connected(Config { timeout_seconds: 2, ..Config::default() });
            tend_at(&mut engine, jumped_ms);
            assert!(!bell.is_closed());
            tend_at(&mut engine, jumped_ms + 2500);
            assert!(bell.is_closed());
        }
    }
}
