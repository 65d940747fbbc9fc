//! Commands that wait for data.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{Client, Reply, Server, wait_until};
use crate::{connected, quick};

const A_WHILE: Duration = Duration::from_millis(50);

/// A command that takes one element, with `{}` for its timeout, and one that adds the element `{}`.
const CONSUMERS: &[(&str, &str)] = &[
    ("BLPOP other key {}", "RPUSH key {}"),
    ("BRPOP key {}", "LPUSH key {}"),
    ("BLMOVE key done LEFT RIGHT {}", "RPUSH key {}"),
    ("BRPOPLPUSH key done {}", "LPUSH key {}"),
    ("BLMPOP {} 2 other key LEFT", "RPUSH key {}"),
    ("BZPOPMIN other key {}", "ZADD key 0 {}"),
    ("BZMPOP {} 1 key MIN", "ZADD key 0 {}"),
    ("XREADGROUP GROUP group worker COUNT 1 BLOCK {} STREAMS feed >", "XADD feed * field {}"),
];

fn reset(client: &mut Client) {
    client.ok("FLUSHALL");
    client.ok("XGROUP CREATE feed group $ MKSTREAM");
}

/// A new connection that is waiting in `command`, with no timeout.
fn blocked(server: &Server, command: &str) -> Client {
    let mut observer = server.client();
    let before = observer.info_number("blocked_clients");
    let mut client = server.client();
    client.send(&command.replace("{}", "0"));
    wait_until("the client blocks", || {
        assert!(client.is_silent_for(Duration::from_millis(1)), "{command}: {:?}", client.read());
        observer.info_number("blocked_clients") > before
    });
    client
}

fn holds(reply: &Reply, element: &str) -> bool {
    let within = |items: &[Reply]| items.iter().any(|item| holds(item, element));
    *reply == Reply::bulk(element) || reply.as_items().is_some_and(within)
}

#[test]
fn waiting_clients_are_served_in_the_order_they_came() {
    let (server, mut producer) = connected();
    for (consume, produce) in CONSUMERS {
        reset(&mut producer);
        let mut waiting = [(); 4].map(|()| blocked(&server, consume));
        let produce = |element| produce.replace("{}", element);
        producer.ok(&produce("e0"));
        producer.pipeline(&["MULTI", &produce("e1"), &produce("e2"), "EXEC"]);
        assert!(waiting[3].is_silent_for(A_WHILE), "{consume}");
        producer.ok(&produce("e3"));
        for (index, client) in waiting.iter_mut().enumerate() {
            let reply = client.read();
            assert!(holds(&reply, &format!("e{index}")), "{consume}: client {index} got {reply:?}");
        }
    }
}

#[test]
fn a_waiting_client_is_served_before_the_producers_next_command() {
    let (server, mut producer) = connected();
    let mut waiting = blocked(&server, "BLPOP key 0");
    assert_eq!(
        producer.pipeline(&["RPUSH key a", "LPOP key"]),
        [Reply::Integer(1), Reply::NullBulk]
    );
    assert_eq!(waiting.read(), Reply::bulks(&["key", "a"]));
}

/// Dropping is not enough: a process that another test is starting may briefly share the socket.
fn hang_up(client: Client) {
    client.into_stream().shutdown(std::net::Shutdown::Both).unwrap();
}

#[test]
fn a_client_that_has_gone_takes_no_element() {
    let (server, mut producer) = connected();
    for (consume, produce) in CONSUMERS {
        for _ in 0..5 {
            reset(&mut producer);
            let (gone, mut next) = (blocked(&server, consume), blocked(&server, consume));
            // No pause: the server must notice the close even if it has not polled that socket yet.
            hang_up(gone);
            producer.ok(&produce.replace("{}", "only"));
            assert!(!next.is_silent_for(Duration::from_secs(10)), "{consume} lost the element");
            assert!(holds(&next.read(), "only"), "{consume}");
        }
    }
}

#[test]
fn a_client_that_has_gone_is_noticed_behind_its_unread_requests() {
    let (server, mut producer) = connected();
    for round in 1..=20 {
        let mut gone = blocked(&server, &format!("BLPOP key:{round} 0"));
        // Few enough to fit in the socket's buffer, so that the close does reach the server.
        gone.write("PING\r\n".repeat(round * 250).as_bytes());
        hang_up(gone);
        producer.ok(&format!("RPUSH key:{round} a"));
        assert_eq!(producer.ok(&format!("LLEN key:{round}")).integer(), 1, "round {round}");
        producer.wait_for_info("blocked_clients", "0");
    }
}

#[test]
fn a_timeout_comes_no_sooner_than_asked_and_ends_the_wait() {
    let (_server, mut client) = connected();
    for (consume, produce) in CONSUMERS {
        reset(&mut client);
        let start = Instant::now();
        let timeout = if consume.contains("BLOCK") { "60" } else { "0.06" };
        assert_eq!(client.run(&consume.replace("{}", timeout)), Reply::NullArray, "{consume}");
        // The server's clock counts whole milliseconds.
        assert!(start.elapsed() >= Duration::from_millis(59), "{consume}");
        client.ok(&produce.replace("{}", "later"));
        assert!(holds(&client.run(&consume.replace("{}", "0")), "later"), "{consume}");
    }
}

#[test]
fn nothing_waits_within_a_transaction() {
    let (_server, mut client) = connected();
    reset(&mut client);
    for (consume, _) in CONSUMERS {
        let replies = client.pipeline(&["MULTI", &consume.replace("{}", "0"), "EXEC"]);
        assert!(replies[2].items()[0].is_null(), "{consume}");
    }
}

#[test]
fn requests_behind_a_waiting_one_wait_too() {
    let (server, mut other) = connected();
    let mut client = server.client();
    client.write(b"SET before 1\r\nBLPOP key 0\r\nSET after 1\r\n");
    assert_eq!(client.read(), Reply::ok());
    assert!(client.is_silent_for(A_WHILE));
    assert_eq!(other.ok("EXISTS after").integer(), 0);
    other.ok("RPUSH key a");
    assert_eq!([client.read(), client.read()], [Reply::bulks(&["key", "a"]), Reply::ok()]);
}

#[test]
fn a_list_wakes_a_client_however_it_comes_to_be() {
    let (server, mut client) = connected();
    for script in [
        "RPUSH source a; RENAME source key",
        "RPUSH source a; COPY source key",
        "RPUSH source a; LMOVE source key LEFT LEFT",
        "RPUSH source a; SORT source ALPHA STORE key",
        "SELECT 1; RPUSH key a; MOVE key 0",
        "SELECT 1; RPUSH key a; SWAPDB 0 1",
        "SET key string; DEL key; FLUSHALL; RPUSH key a",
        "MULTI; RPUSH key fleeting; DEL key; EXEC; RPUSH key a",
        "SELECT 1; RPUSH key elsewhere; SELECT 0; RPUSH key a",
    ] {
        client.ok("FLUSHALL");
        let mut waiting = blocked(&server, "BLPOP key 0");
        server.client().pipeline(&script.split(';').collect::<Vec<_>>());
        assert!(!waiting.is_silent_for(Duration::from_secs(10)), "{script} woke nobody");
        assert_eq!(waiting.read(), Reply::bulks(&["key", "a"]), "{script}");
    }
}

#[test]
fn a_served_move_wakes_the_next_in_line_and_is_logged() {
    let (mut server, mut producer) = connected();
    let mut last = blocked(&server, "BLMOVE second third LEFT LEFT 0");
    let mut first = blocked(&server, "BLMOVE first second LEFT LEFT 0");
    producer.ok("RPUSH first a b");
    assert_eq!([first.read(), last.read()], [Reply::bulk("a"), Reply::bulk("a")]);
    server.kill_and_restart();
    let lists = ["first", "second", "third"].map(|key| format!("LRANGE {key} 0 -1"));
    assert_eq!(server.client().pipeline(&lists), [&["b"][..], &[], &["a"]].map(Reply::bulks));
}

#[test]
fn every_reader_of_a_stream_gets_the_next_entry() {
    let (server, mut producer) = connected();
    producer.ok("XADD feed 1-1 field old");
    let readers = [(); 3].map(|()| blocked(&server, "XREAD BLOCK 0 STREAMS feed $"));
    producer.ok("XADD feed 2-1 field new");
    for mut reader in readers {
        let reply = reader.read();
        assert!(holds(&reply, "new") && !holds(&reply, "old"), "{reply:?}");
    }
}

#[test]
fn a_group_reader_is_told_when_its_group_is_gone() {
    let (server, mut client) = connected();
    for removal in ["DEL feed", "XGROUP DESTROY feed group", "FLUSHALL"] {
        reset(&mut client);
        let mut reader = blocked(&server, "XREADGROUP GROUP group worker BLOCK 0 STREAMS feed >");
        client.ok(removal);
        assert!(reader.read().error().starts_with("NOGROUP"), "{removal}");
    }
}

#[test]
fn a_waiting_client_does_not_hold_up_a_shutdown() {
    let (mut server, _) = connected();
    let mut waiting = blocked(&server, "BLPOP key 0");
    server.stop();
    assert!(waiting.is_closed());
}

#[test]
fn each_element_goes_to_one_consumer_while_timeouts_race_with_pushes() {
    const ELEMENTS: usize = 600;
    const CONSUMERS: usize = 6;
    let server = quick().set("io-threads", "3").start();
    let consume = |mut client: Client| {
        let replies = std::iter::repeat_with(|| client.ok("BLPOP jobs 0.001"));
        let jobs = replies.filter(|reply| !reply.is_null()).map(|reply| reply.items()[1].text());
        jobs.take_while(|job| job != "stop").collect::<Vec<_>>()
    };
    let jobs: Vec<_> = thread::scope(|scope| {
        let consumers = [(); CONSUMERS].map(|()| scope.spawn(|| consume(server.client())));
        let mut producer = server.client();
        for job in 0..ELEMENTS {
            producer.ok(&format!("RPUSH jobs {job}"));
            thread::sleep(Duration::from_micros(job as u64 % 7 * 300));
        }
        // Spares, so that a lost one fails the count below instead of hanging a consumer.
        producer.ok(&format!("RPUSH jobs{}", " stop".repeat(10 * CONSUMERS)));
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect()
    });
    assert_eq!([jobs.len(), BTreeSet::from_iter(&jobs).len()], [ELEMENTS; 2]);
}
