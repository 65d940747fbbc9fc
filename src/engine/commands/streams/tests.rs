//! What a comparison with Redis cannot show: exact times, and what replay makes of the log.

use super::get;
use crate::config::Config;
use crate::engine::{Engine, Flow, NoHost, Plan, Replayer, Session};
use crate::keyspace::{KeyHasher, Keyspace};
use crate::resp::{Limits, Parser, Reply, encode};
use crate::value::stream::PagedStream;
use crate::value::testing::parts_of;

fn empty_keyspace() -> Keyspace {
    Keyspace::new(1, KeyHasher::new(0))
}

fn encoded(line: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode::command(&mut bytes, &line.split(' ').collect::<Vec<_>>());
    bytes
}

fn stream_in(keyspace: &Keyspace) -> &PagedStream {
    get(keyspace, b"s").unwrap().unwrap()
}

/// An engine whose log is replayed as it is written, under the default settings.
struct Mirrored {
    engine: Engine,
    replayer: Replayer,
}

impl Mirrored {
    fn new(config: Config) -> Self {
        let replayer = Replayer::new(empty_keyspace(), &Config::default());
        Self { engine: Engine::new(empty_keyspace(), config), replayer }
    }

    fn send(&mut self, now_ms: u64, line: &str) -> (String, Flow) {
        let (request, mut reply) = (encoded(line), Reply::default());
        let batch = Parser::default().parse(&request, Limits::NONE, 1).unwrap();
        self.engine.keyspace.set_time(now_ms, true);
        let session = &mut Session::new(1, true);
        let (_, flow) = self.engine.run(&Plan::new(&batch), session, &mut reply, &NoHost);
        self.engine
            .journal
            .drain(now_ms, |_, _, units| self.replayer.apply(units, 0, 0, now_ms).unwrap());
        (String::from_utf8(reply.bytes).unwrap(), flow)
    }

    fn ok(&mut self, now_ms: u64, line: &str) -> String {
        let (reply, _) = self.send(now_ms, line);
        assert!(!reply.starts_with('-'), "{line}: {reply}");
        reply
    }

    fn assert_replay_is_exact(self, context: &str) {
        let replayed = self.replayer.into_keyspace();
        let [live, replayed] = [&self.engine.keyspace, &replayed].map(|it| parts_of(stream_in(it)));
        assert_eq!(live, replayed, "{context}");
    }
}

#[test]
fn replay_keeps_every_time_and_count() {
    let script = [
        "XGROUP CREATE s g 0 MKSTREAM",
        "XADD s IDMP p a * f 1",
        "XADD s IDMP p a * f 1",
        "XADD s IDMPAUTO p * f 2",
        "XADD s * f 3",
        "XADD s * f 4",
        "XREADGROUP GROUP g c COUNT 3 STREAMS s >",
        "XREADGROUP GROUP g c COUNT 2 STREAMS s 0",
        "XREADGROUP GROUP g d NOACK STREAMS s >",
        "XREADGROUP GROUP g d STREAMS s >",
        "XNACK s g FAIL IDS 2 400 300",
        "XREADGROUP GROUP g e COUNT 1 CLAIM 50 STREAMS s >",
        "XCLAIM s g d 0 100 IDLE 30 LASTID 600",
        "XCLAIM s g c 99999 100",
        "XDEL s 100",
        "XAUTOCLAIM s g e 0 -",
        "XTRIM s MINID ~ 9999 ACKED",
        "XDEL s 300",
        "XDELEX s DELREF IDS 1 300",
    ];
    for last in 0..script.len() {
        let mut server = Mirrored::new(Config::default());
        (0..).zip(&script[..=last]).for_each(|(step, line)| drop(server.ok(step * 100, line)));
        server.assert_replay_is_exact(script[last]);
    }
}

#[test]
fn replay_keeps_the_retention_that_the_settings_gave_a_new_stream() {
    for creation in ["XADD s IDMP p a * f v", "XGROUP CREATE s g $ MKSTREAM"] {
        let mut config = Config::default();
        config.encodings.stream_idmp_maxsize = 7;
        let mut server = Mirrored::new(config);
        server.ok(5, creation);
        assert_eq!(stream_in(&server.engine.keyspace).idempotency.retention().messages, 7);
        server.assert_replay_is_exact(creation);
    }
}

#[test]
fn replay_takes_the_forms_that_clients_may_not_send() {
    let mut server = Mirrored::new(Config::default());
    for line in [
        "XADD s IDMP p a 1-0 f v",
        "XADD s IDMPAUTO p 2-0 f v",
        "XADD s MAXLEN = 9 LIMIT 5 3-0 f v",
        "XTRIM s MAXLEN = 1 LIMIT 1",
    ] {
        assert!(server.send(1, line).0.starts_with("-ERR syntax error"), "{line}");
        server.replayer.apply(&encoded(line), 0, 0, 1).unwrap();
    }
    // A logged duplicate adds nothing, even once its record has expired here.
    server.replayer.apply(&encoded("XADD s IDMP p a * f v"), 0, 0, 1 << 40).unwrap();
    let replayed = server.replayer.into_keyspace();
    let PagedStream { entries, idempotency, .. } = stream_in(&replayed);
    assert_eq!((entries.len(), entries.added, idempotency.duplicates), (1, 3, 1));
}

#[test]
fn a_message_is_a_duplicate_only_within_the_duration() {
    let mut server = Mirrored::new(Config::default());
    let first = server.ok(1000, "XADD s IDMPAUTO p * a 1 b 2");
    assert_eq!(server.ok(100_999, "XADD s IDMPAUTO p * b 2 a 1"), first);
    assert_ne!(server.ok(100_999, "XADD s IDMPAUTO p * a 2 b 1"), first);
    assert_ne!(server.ok(101_000, "XADD s IDMPAUTO p * a 1 b 2"), first);
}

#[test]
fn rapid_empty_reads_write_to_the_log_only_now_and_then() {
    let mut server = Mirrored::new(Config::default());
    server.ok(0, "XGROUP CREATE s g $ MKSTREAM");
    let writes = (0..500).filter(|&now_ms| {
        let offset = server.engine.journal.offset();
        server.ok(now_ms, "XREADGROUP GROUP g c STREAMS s >");
        server.engine.journal.offset() != offset
    });
    assert_eq!(writes.count(), 10);
}

#[test]
fn a_wait_with_claim_tries_again_when_an_entry_can_be_claimed() {
    let mut server = Mirrored::new(Config::default());
    for line in ["XGROUP CREATE s g $ MKSTREAM", "XADD s * f v", "XREADGROUP GROUP g c STREAMS s >"]
    {
        server.ok(1000, line);
    }
    let claim = "XREADGROUP GROUP g d BLOCK 0 CLAIM 500 STREAMS s >";
    let (_, Flow::Block(block)) = server.send(1200, claim) else { panic!("it did not wait") };
    assert_eq!((block.timeout, block.retry_at_ms), (None, Some(1500)));
    assert!(server.ok(1500, claim).ends_with(":500\r\n:1\r\n"));
}
