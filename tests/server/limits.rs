//! Past each limit of docs/limits.md comes a refusal, and the server goes on.

use std::net::TcpStream;

use crate::support::certificates::Authority;
use crate::support::{Client, Launch, Reply, Server, wait_until};
use crate::{connected, for_each, quick};

/// Makes a string of 400 MB that takes next to no memory.
const SPARSE: &str = "SETRANGE large 400000000 x";

/// A server that a runaway allocation ends, before it can harm the machine.
fn capped() -> (Server, Client) {
    let server = Launch::perdure().set("appendonly", "no").set("save", "").start();
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};
        let cap = Rlimit { current: Some(8 << 30), maximum: Some(8 << 30) };
        prlimit(Pid::from_raw(server.pid() as i32), Resource::As, cap).unwrap();
    }
    let client = server.client();
    (server, client)
}

#[track_caller]
fn assert_refused(client: &mut Client, line: &str, words: &str) {
    let error = client.run(line).error().to_owned();
    assert!(error.contains(words), "{error}");
    client.ok("PING");
}

#[test]
fn a_request_that_repeats_a_large_value_is_refused() {
    let (_server, mut client) = capped();
    client.pipeline(&[SPARSE.into(), format!("RPUSH list{}", " large".repeat(10_000))]);
    let mget = format!("MGET{}", " large".repeat(100));
    assert_refused(&mut client, &mget, "the reply does not fit in memory");
    assert_refused(&mut client, "SORT list BY * ALPHA", "SORT find does not fit");
    let nulls = format!("SORT list BY nosort{} STORE out", " GET none".repeat(10_000));
    assert_refused(&mut client, &nulls, "SORT find does not fit");
    assert_eq!(client.ok("EXISTS out"), Reply::Integer(0));
}

#[test]
fn a_set_that_is_named_many_times_takes_memory_once() {
    let (_server, mut client) = capped();
    let members = |count| (0..count).map(|number| format!(" m{number}")).collect::<String>();
    for (key, count) in [("all", 9000), ("most", 8000), ("few", 128)] {
        client.ok(&format!("SADD {key}{}", members(count)));
    }
    let mut call = |head: &[&str], key, times| client.call(&[head, &vec![key; times]].concat());
    assert_eq!(call(&["SDIFF", "all"], "most", 100_000).items().len(), 1000);
    assert_eq!(call(&["SDIFF", "all"], "all", 100).items().len(), 0);
    assert_eq!(call(&["SINTERCARD", "1000000"], "few", 1_000_000).integer(), 128);
}

#[test]
fn a_transaction_runs_to_its_end_though_a_reply_does_not_fit() {
    let (_server, mut client) = capped();
    let mget = format!("MGET{}", " large".repeat(100));
    let replies = client.pipeline(&[SPARSE, "MULTI", "INCR n", &mget, "INCR n", "GET n", "EXEC"]);
    let [first, refused, second, read] = replies[6].items() else { panic!("{replies:?}") };
    assert_eq!((first.integer(), second.integer(), read.bytes()), (1, 2, &b"2"[..]));
    assert!(refused.error().contains("does not fit"));
}

#[test]
fn a_script_cannot_write_without_end() {
    let (_server, mut client) = capped();
    client.ok("CONFIG SET busy-reply-threshold 0");
    let script = "local v = string.rep('x', 2^20) while true do redis.call('SET', 'key', v) end";
    assert!(client.call(&["EVAL", script, "0"]).error().contains("the script has written over"));
    assert_eq!(client.ok("STRLEN key").integer(), 1 << 20);
}

#[test]
fn a_size_in_a_request_is_refused_before_anything_is_allocated() {
    let (_server, mut client) = capped();
    client.pipeline(&[SPARSE, "SADD set a", "HSET hash a b", "ZADD zset 1 a"]);
    for line in [
        "SRANDMEMBER set -4000000000",
        "HRANDFIELD hash -4000000000 WITHVALUES",
        "ZRANDMEMBER zset -4000000000",
        "SETRANGE large 4000000000 x",
        "LCS large large",
    ] {
        assert_refused(&mut client, line, "proto-max-bulk-len");
    }
}

#[test]
fn a_pattern_has_a_longest_length() {
    let (server, mut client) = connected();
    client.ok("SADD set a");
    for command in [
        "KEYS",
        "SCAN 0 MATCH",
        "SSCAN set 0 MATCH",
        "PUBSUB CHANNELS",
        "PSUBSCRIBE",
        "CONFIG GET",
        "FUNCTION LIST LIBRARYNAME",
        "COMMAND LIST FILTERBY PATTERN",
    ] {
        let longest = format!("{command} *{}", "a".repeat(8191));
        assert_refused(&mut client, &format!("{longest}b"), "longer than 8192 bytes");
        server.client().ok(&longest);
    }
}

#[test]
fn a_client_that_queues_too_much_is_told_why_it_is_closed() {
    let server = quick().set("client-query-buffer-limit", "1mb").start();
    let mut client = server.client();
    client.ok("MULTI");
    let set = ["SET", "key", &"x".repeat(1000)];
    let refusal = (0..1100).map(|_| client.call(&set)).find(Reply::is_error).unwrap();
    assert!(refusal.error().contains("client-query-buffer-limit"));
    assert!(client.is_closed());
    assert_eq!(server.client().ok("DBSIZE").integer(), 0);
}

#[test]
fn a_stream_of_small_requests_is_not_read_past_the_limits_on_input() {
    let server = quick().set("requirepass", "word").set("client-query-buffer-limit", "1mb").start();
    let (mut client, count) = (server.client(), 300);
    let set = format!("SET key {}\r\n", "x".repeat(20_000));
    client.write(format!("AUTH word\r\n{}", set.repeat(count)).as_bytes());
    assert!((0..=count).all(|_| !client.read().is_error()));
}

#[test]
fn a_key_is_watched_once_and_from_the_first_time() {
    let (server, mut client) = connected();
    client.ok("WATCH key key");
    server.client().ok("SET key 1");
    client.ok("WATCH key");
    assert!(client.ok("CLIENT INFO").text().contains(" watch=1 "));
    assert_eq!(client.pipeline(&["MULTI", "EXEC"])[1], Reply::NullArray);
}

#[test]
fn a_client_that_never_reads_holds_back_only_itself() {
    let (server, mut client) = connected();
    client.ok("SETRANGE key 1000000 x");
    let mut deaf = server.client();
    deaf.write("GET key\r\n".repeat(1000).as_bytes());
    wait_until("its replies wait", || client.info_number("client_recent_max_output_buffer") > 0);
    for_each(&mut client, 0..100, |number| format!("SET other {number}"));
    assert!(client.info_number("keyspace_hits") < 100, "its other requests have not run");
}

#[test]
fn sockets_that_are_no_clients_yet_leave_the_log_its_descriptors() {
    let authority = Authority::new();
    let (launch, tls_port) = authority.secure(quick());
    let server = launch.open_files(100).start();
    let mut client = server.client();
    client.wait_for_info("connected_clients", "1");
    let connect = |_| TcpStream::connect(("127.0.0.1", tls_port)).unwrap();
    let silent: Vec<_> = (0..120).map(connect).collect();
    assert!(Client::over(connect(0)).unwrap().is_closed());
    assert_eq!(server.client().read().error(), "ERR max number of clients reached");
    client.ok("SAVE");
    assert!(!server.output().contains("Too many open files"));
    drop(silent);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_goes_back_to_the_system_though_survivors_are_strewn_over_it() {
    const KEYS: usize = 20_000;
    // Every other string is paged.
    let end = |number: usize| 4000 + number % 2 * 8000;
    let (_server, mut client) = capped();
    let baseline = client.info_number("used_memory_rss");
    for_each(&mut client, 0..KEYS, |number| format!("SETRANGE {number} {} x", end(number)));
    assert!(client.info_number("used_memory_rss") > baseline + (130 << 20));
    for_each(&mut client, 0..KEYS, |number| match number % 9 {
        0 => "PING".into(),
        _ => format!("DEL {number}"),
    });
    wait_until("the memory is returned", || {
        client.info_number("used_memory_rss") < baseline + (60 << 20)
    });
    for number in [9, 18] {
        assert_eq!(client.ok(&format!("GETRANGE {number} {} -1", end(number) - 1)).bytes(), b"\0x");
    }
}

#[test]
fn info_counts_blocking_keys_and_values_that_wait_to_be_freed() {
    let (server, mut client) = connected();
    let mut blocked = server.client();
    blocked.send("BLPOP a b 0");
    client.wait_for_info("total_blocking_keys", "2");
    let mut reader = server.client();
    reader.ok("XGROUP CREATE events group $ MKSTREAM");
    reader.send("XREADGROUP GROUP group reader BLOCK 0 STREAMS events >");
    client.wait_for_info("total_blocking_keys", "3");
    assert_eq!(client.info_number("total_blocking_keys_on_nokey"), 1);
    client.pipeline(&["RPUSH a 1", "FLUSHALL ASYNC"]);
    assert_eq!(client.info_number("total_blocking_keys"), 0);
    assert_eq!(client.info_number("total_blocking_keys_on_nokey"), 0);
    client.wait_for_info("lazyfree_pending_objects", "0");
}

#[test]
fn clients_are_closed_once_their_unread_replies_add_up_to_maxmemory_clients() {
    let server = quick().set("maxmemory", "500mb").set("maxmemory-clients", "10%").start();
    let (mut client, item) = (server.client(), "x".repeat(100_000));
    (0..200).for_each(|_| drop(client.call(&["RPUSH", "list", &item])));
    let mut crowd: Vec<_> = (0..6).map(|_| server.client()).collect();
    crowd[5].ok("CLIENT NO-EVICT on");
    crowd.iter_mut().for_each(|deaf| deaf.send("LRANGE list 0 -1"));
    client.wait_for_info("evicted_clients", "4");
    assert_eq!(crowd.pop().unwrap().read().items().len(), 200);
    assert_eq!(crowd.iter_mut().filter_map(|it| it.try_read().ok()).count(), 1);
    assert!(server.output().contains("passed maxmemory-clients"));
    assert_refused(&mut client, "CONFIG SET maxmemory-clients 101%", "up to 100%");
}

#[test]
fn replaced_strings_that_only_unread_replies_keep_count_towards_maxmemory_clients() {
    let server = quick().set("maxmemory-clients", "50mb").start();
    let (mut client, value) = (server.client(), "x".repeat(20_000_000));
    let mut crowd: Vec<_> = (0..4).map(|_| server.client()).collect();
    for (deaf, reads) in crowd.iter_mut().zip(1..) {
        client.call(&["SET", "key", &value]);
        deaf.send("GET key");
        client.wait_for_info("keyspace_hits", &reads.to_string());
    }
    client.wait_for_info("evicted_clients", "2");
}

#[test]
fn unfinished_and_queued_requests_count_towards_maxmemory_clients() {
    let server = quick().set("maxmemory-clients", "30mb").start();
    let (mut client, value) = (server.client(), "x".repeat(10_000_000));
    let mut crowd: Vec<_> = (0..3).map(|_| server.client()).collect();
    crowd[0].ok("MULTI");
    crowd[0].call(&["MSET", "largest", &value, "of all", &value[..5_000_000]]);
    crowd[1].ok("MULTI");
    crowd[1].call(&["SET", "queued", &value]);
    let head = "*3\r\n$3\r\nSET\r\n$4\r\nslow\r\n$10000000\r\n";
    crowd[2].write([head, &value].concat().as_bytes());
    client.wait_for_info("evicted_clients", "1");
    assert!(crowd[0].try_read().is_err());
    crowd[1].ok("EXEC");
    crowd[2].write(b"\r\n");
    assert_eq!(crowd[2].read(), Reply::ok());
    assert_eq!(client.ok("EXISTS queued slow largest").integer(), 2);
}

#[test]
fn one_message_to_many_subscribers_stays_within_maxmemory_clients() {
    let (server, mut publisher) = connected();
    let mut crowd: Vec<_> = (0..10).map(|_| server.client()).collect();
    crowd.iter_mut().for_each(|subscriber| drop(subscriber.ok("SUBSCRIBE news")));
    publisher.ok("CONFIG SET maxmemory-clients 1mb");
    publisher.call(&["PUBLISH", "news", &"m".repeat(300_000)]);
    assert_eq!(publisher.info_number("evicted_clients"), 7);
    assert_eq!(crowd.iter_mut().filter_map(|it| it.try_read().ok()).count(), 3);
}
