//! Requests as bytes: inline, split, pipelined, malformed and oversized.

use std::time::Duration;

use crate::support::{Reply, encode};
use crate::{connected, quick};

#[test]
fn a_malformed_request_gets_the_error_that_redis_gives_and_ends_the_connection() {
    let (server, _) = connected();
    let endless = |start: &str| format!("{start}{}", "1".repeat(66_000));
    for (request, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*\r\n", "invalid multibulk length"),
        ("*01\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*99999999999999999999\r\n", "invalid multibulk length"),
        ("*1\r\n:4\r\n", "expected '$', got ':'"),
        ("*1\r\nPING\r\n", "expected '$', got 'P'"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$18446744073709551617\r\n", "invalid bulk length"),
        ("ECHO \"open\r\n", "unbalanced quotes in request"),
        ("ECHO 'a'b\r\n", "unbalanced quotes in request"),
        (&endless("ECHO "), "too big inline request"),
        (&endless("*"), "too big mbulk count string"),
        (&endless("*1\r\n$"), "too big bulk count string"),
    ] {
        let mut client = server.client();
        client.write(format!("INCR served\r\n{request}").as_bytes());
        assert!(client.read().integer() > 0, "what came before {request:.30?} is served");
        assert_eq!(client.read().error(), format!("ERR Protocol error: {error}"));
        assert!(client.is_closed(), "{error}");
    }
}

#[test]
fn inline_commands_are_split_as_redis_splits_them() {
    let (_server, mut client) = connected();
    for (request, echoed) in [
        ("ECHO plain\r\n", "plain"),
        ("echo bare-newline\n", "bare-newline"),
        ("  ECHO \t spaced  \r\n", "spaced"),
        ("ECHO \"two words\\x21\\n\"\r\n", "two words!\n"),
        ("ECHO 'it\\'s \\n'\r\n", "it's \\n"),
        ("ECHO \"\"\r\n", ""),
        ("\r\n\n*0\r\n*-1\r\nECHO after-nothing\r\n", "after-nothing"),
    ] {
        client.write(request.as_bytes());
        assert_eq!(client.read(), Reply::bulk(echoed), "{request:?}");
    }
}

#[test]
fn a_wrong_command_gets_an_error_and_keeps_the_connection() {
    let (_server, mut client) = connected();
    for (args, error) in [
        (&["NOPE", "a", "b"][..], "ERR unknown command 'NOPE', with args beginning with: 'a' 'b' "),
        (&["NO\r\nPE", "a"], "ERR unknown command 'NO  PE', with args beginning with: 'a' "),
        (&["GET"], "ERR wrong number of arguments for 'get' command"),
        (&["CONFIG", "GET"], "ERR wrong number of arguments for 'config|get' command"),
        (&["CONFIG", "NOPE"], "ERR unknown subcommand 'NOPE'. Try CONFIG HELP."),
    ] {
        assert_eq!(client.call(args).error(), error);
    }
    assert_eq!(client.run("PING").text(), "PONG");
}

#[test]
fn help_gives_each_subcommand_with_its_arguments() {
    let (_server, mut client) = connected();
    let mut lines =
        |request: &str| -> Vec<_> { client.ok(request).items().iter().map(Reply::text).collect() };
    for name in lines("COMMAND LIST FILTERBY PATTERN *|*") {
        let (container, subcommand) = name.split_once('|').unwrap();
        let help = lines(&format!("{container} HELP"));
        let names =
            |line: &String| line.split(' ').next().unwrap().eq_ignore_ascii_case(subcommand);
        assert!(help.iter().any(names), "{name}: {help:?}");
    }
    assert!(lines("XINFO HELP").contains(&"STREAM key [FULL [COUNT count]]".into()));
}

#[test]
fn requests_may_be_split_at_any_byte() {
    let (_server, mut client) = connected();
    let mut requests = Vec::new();
    encode(&mut requests, &["SET", "key", "a\r\nb and more"]);
    requests.extend(b"STRLEN key\r\n");
    encode(&mut requests, &["GETDEL", "key"]);
    let expected = [Reply::ok(), Reply::Integer(13), Reply::bulk("a\r\nb and more")];

    let in_two = (1..requests.len()).map(|at| vec![&requests[..at], &requests[at..]]);
    for pieces in in_two.chain([requests.chunks(1).collect()]) {
        for piece in &pieces {
            client.write(piece);
            std::thread::sleep(Duration::from_millis(2));
        }
        assert_eq!([(); 3].map(|()| client.read()), expected, "first piece: {:?}", pieces[0]);
    }
}

#[test]
fn a_huge_pipeline_may_be_written_before_anything_is_read() {
    // Both directions carry far more than the sockets' buffers hold.
    const ROUNDS: i64 = 40_000;
    let (_server, mut client) = connected();
    let payload = "x".repeat(1000);
    let mut requests = Vec::new();
    for _ in 0..ROUNDS {
        encode(&mut requests, &["INCR", "round"]);
        encode(&mut requests, &["ECHO", &payload]);
    }
    client.write(&requests);
    for round in 1..=ROUNDS {
        assert_eq!([client.read(), client.read()], [Reply::Integer(round), Reply::bulk(&payload)]);
    }
}

#[test]
fn a_large_value_arrives_whole_and_survives_a_crash() {
    let (mut server, mut client) = connected();
    let mut value = vec![0; 20_000_000];
    fastrand::Rng::with_seed(0).fill(&mut value);
    assert_eq!(client.call(&[b"SET", &b"large"[..], &value]), Reply::ok());
    server.kill_and_restart();
    assert_eq!(server.client().ok("GET large"), Reply::Bulk(value));
}

#[test]
fn a_large_reply_is_the_value_as_it_was_when_it_was_read() {
    let (_server, mut client) = connected();
    let mut value = vec![0; 700_000];
    fastrand::Rng::with_seed(0).fill(&mut value[..100_000]);
    client.call(&[b"SET", &b"key"[..], &value[..100_000]]);
    client.ok("SETRANGE key 699999 z");
    value[699_999] = b'z';
    let before = Reply::bulk(&value);
    value[70_000..70_003].copy_from_slice(b"new");
    let after = Reply::bulk(&value);

    client.write(b"CLIENT REPLY SKIP\r\nGET key\r\n");
    let lines =
        ["MULTI", "GET key", "SETRANGE key 70000 new", "MGET key none key", "DEL key", "EXEC"];
    let both = Reply::Array(vec![after.clone(), Reply::NullBulk, after]);
    let expected = [before, Reply::Integer(700_000), both, Reply::Integer(1)];
    assert!(client.pipeline(&lines)[5].items() == expected);
}

#[test]
fn requests_sent_before_a_half_close_are_answered() {
    let (_server, mut client) = connected();
    client.write(b"SET key value\r\nGET key\r\n");
    let stream = client.into_stream();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(stream).unwrap(), "+OK\r\n$5\r\nvalue\r\n");
}

#[test]
#[cfg(target_os = "linux")]
fn announced_sizes_reserve_no_memory() {
    let server = quick().start();
    // Address space, because memory that is reserved but untouched is not resident.
    let mapped_pages = || -> u64 {
        let sizes = std::fs::read_to_string(format!("/proc/{}/statm", server.pid())).unwrap();
        sizes.split(' ').next().unwrap().parse().unwrap()
    };
    let before = mapped_pages();
    let announcements = ["*2000000000\r\n$3\r\nDEL\r\n", "*2\r\n$4\r\nECHO\r\n$500000000\r\nabc"];
    let announce = |announcement: &&str| {
        let mut client = server.client();
        client.write(announcement.as_bytes());
        assert!(client.is_silent_for(Duration::from_millis(10)));
        client
    };
    let _waiting: Vec<_> = announcements.iter().cycle().take(40).map(announce).collect();
    server.client().ok("PING");
    let growth_bytes = mapped_pages().saturating_sub(before) * rustix::param::page_size() as u64;
    assert!(growth_bytes < 2 << 30, "10 GB was announced, and {growth_bytes} bytes were mapped");
}
