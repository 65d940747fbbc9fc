//! `maxmemory` and its policies.

use crate::support::{Client, Reply, wait_until};
use crate::{connected, for_each, quick};

const LIMIT_BYTES: u64 = 300_000;

fn write_keys(client: &mut Client, numbers: std::ops::Range<usize>) {
    for_each(client, numbers, |number| format!("SET key:{number} {number:0100}"));
}

#[test]
fn evicted_keys_stay_gone_after_a_crash() {
    let launch = quick().set("maxmemory", &LIMIT_BYTES.to_string());
    let mut server = launch.set("maxmemory-policy", "allkeys-lru").start();
    let mut client = server.client();
    write_keys(&mut client, 0..6000);
    assert!((LIMIT_BYTES * 9 / 10..=LIMIT_BYTES).contains(&client.info_number("used_memory")));
    let kept = client.ok("DBSIZE").integer();
    assert_eq!(client.info_number("evicted_keys"), 6000 - kept as u64);
    server.set("maxmemory", "0");
    server.kill_and_restart();
    assert_eq!(server.client().ok("DBSIZE").integer(), kept);
}

#[test]
fn a_lowered_limit_is_reached_in_the_background() {
    let (_server, mut client) = connected();
    write_keys(&mut client, 0..10_000);
    client.ok(&format!("CONFIG SET maxmemory-policy allkeys-random maxmemory {LIMIT_BYTES}"));
    client.ok("SET still writable");
    wait_until("the limit holds", || client.info_number("used_memory") <= LIMIT_BYTES);
}

#[test]
fn with_nothing_to_evict_only_writes_that_need_memory_are_refused() {
    let (_server, mut client) = connected();
    client.ok("SET a 1");
    client.ok("CONFIG SET maxmemory 1 maxmemory-policy volatile-lru");
    let script = |source: &str| ["EVAL".to_owned(), source.to_owned(), "0".to_owned()];
    let set = "return redis.call('SET', 'c', 1)";
    assert!(client.run("SET b 1").error().starts_with("OOM "));
    assert!(client.call(&script(set)).error().starts_with("OOM "));
    assert!(client.call(&script("#!lua\nreturn 1")).error().starts_with("OOM "));
    assert_eq!(client.call(&script(&format!("#!lua flags=allow-oom\n{set}"))), Reply::ok());
    let replies = client.pipeline(&["MULTI", "SET b 1", "EXEC"]);
    assert!(replies[2].error().starts_with("EXECABORT"));
    client.ok("RENAME a b");
    assert_eq!(client.ok("DEL b c").integer(), 2);
    assert!(client.pipeline(&["CONFIG SET maxmemory 0", "SET a 1"])[1] == Reply::ok());
}

#[test]
fn idle_time_and_frequency_are_restored_and_follow_use() {
    let (_server, mut client) = connected();
    client.ok("SET a 1");
    let payload = client.ok("DUMP a").bytes().to_vec();
    let restore = |client: &mut Client, option: &[u8], value: &[u8]| {
        let args = [&b"RESTORE"[..], b"a", b"0", &payload, b"REPLACE", option, value];
        assert_eq!(client.call(&args), Reply::ok());
    };
    restore(&mut client, b"IDLETIME", b"1000");
    client.pipeline(&["EXISTS a", "TYPE a", "TTL a"]);
    assert!((1000..1100).contains(&client.ok("OBJECT IDLETIME a").integer()));
    client.ok("TOUCH a");
    assert!(client.ok("OBJECT IDLETIME a").integer() < 100);

    client.ok("CONFIG SET maxmemory-policy allkeys-lfu lfu-log-factor 0 lfu-decay-time 0");
    restore(&mut client, b"FREQ", b"100");
    client.pipeline(&["GET a", "GET a"]);
    assert_eq!(client.ok("OBJECT FREQ a").integer(), 102);
    assert!(client.run("OBJECT IDLETIME a").is_error());
}
