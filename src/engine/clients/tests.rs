//! A clock that jumps neither holds clients back nor closes them.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::{Bell, Endpoints};
use crate::config::Config;
use crate::engine::{Engine, Session, table};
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
        let (mut engine, _, bell) = connected(Config { timeout_seconds: 2, ..Config::default() });
        tend_at(&mut engine, jumped_ms);
        assert!(!bell.is_closed());
        tend_at(&mut engine, jumped_ms + 2500);
        assert!(bell.is_closed());
    }
}
