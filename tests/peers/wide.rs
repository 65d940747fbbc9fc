//! Commands with many elements build their collections at once, and pipelines on large collections
//! load them ahead. Both must give what Redis gives, in the same encodings and orders.

use fastrand::Rng;

use crate::support::{Client, Launch, Program, Reply};

const SIZES: [usize; 8] = [1, 16, 60, 128, 129, 400, 513, 1500];

/// Names that are integers, texts, or integers and then texts, with repeats or without.
fn names(rng: &mut Rng) -> Vec<String> {
    let count = rng.choice(SIZES).unwrap();
    let (integers, spread) = (rng.choice([0, count / 2, count]).unwrap(), rng.choice([1, 300]));
    let mut numbers: Vec<i64> = (0..2 * count as i64).map(|n| (n - 9) * spread.unwrap()).collect();
    rng.shuffle(&mut numbers);
    if rng.u8(..4) == 0 {
        numbers[count / 3] = numbers[0];
    }
    let name = |(at, number)| format!("{}{number}", if at < integers { "" } else { "m" });
    numbers.into_iter().take(count).enumerate().map(name).collect()
}

/// Each line leaves its result in the key `out`.
fn builders(rng: &mut Rng) -> Vec<String> {
    let (some, others) = (names(rng), names(rng));
    let mut pairs =
        || Vec::from_iter(some.iter().map(|it| format!("{} {it}", rng.u8(..9)))).join(" ");
    let mut lines = vec![
        format!(
            "HSET out {}",
            Vec::from_iter(some.iter().map(|it| format!("{it} v{it}"))).join(" ")
        ),
        format!("SADD out {}", some.join(" ")),
        format!("RPUSH out {}", some.join(" ")),
    ];
    lines.extend(["", "CH", "NX", "GT CH", "XX"].map(|it| format!("ZADD out {it} {}", pairs())));
    let sets = format!("DEL a b ; SADD a {} ; SADD b {}", some.join(" "), others.join(" "));
    for command in ["SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE"] {
        lines.push(format!("{sets} ; {command} out a b"));
    }
    // The encoding of such a difference depends on which of its two methods Redis picks.
    lines.push("SDIFFSTORE c a b b b missing ; SUNIONSTORE out c".into());
    lines.push("SUNIONSTORE out b missing a".into());
    lines
}

/// The encoding and the elements of `out`, which are sorted unless their order is certain.
fn result(client: &mut Client, has_order: bool) -> (Reply, Reply) {
    let encoding = client.run("OBJECT ENCODING out");
    let (line, width) = match client.ok("TYPE out").text().as_str() {
        "hash" => ("HGETALL out", 2),
        "list" => ("LRANGE out 0 -1", 1),
        "zset" => ("ZRANGE out 0 -1 WITHSCORES", 2),
        _ => ("SMEMBERS out", 1),
    };
    let mut elements = client.ok(line);
    if !has_order || encoding == Reply::bulk("hashtable") {
        elements.sort(width);
    }
    (encoding, elements)
}

#[test]
fn commands_with_many_elements_agree_with_redis() {
    let servers = [Program::Perdure, Program::Redis]
        .map(|program| Launch::new(program).set("appendfsync", "no").start());
    let mut clients = servers.each_ref().map(|server| server.client());
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        for line in builders(&mut rng) {
            let mut steps = Vec::from_iter(["DEL out"].into_iter().chain(line.split(" ; ")));
            let has_order = !line.contains("STORE");
            let title: String = steps[steps.len() - 1].chars().take(40).collect();
            let probes = (0..4).map(|_| format!("m{}", rng.u8(..30))).collect::<Vec<_>>();
            let lookups = ["HMGET", "SMISMEMBER", "ZMSCORE", "ZRANK", "ZREM"].map(|name| {
                format!("{name} out {}", probes[..if name == "ZRANK" { 1 } else { 4 }].join(" "))
            });
            let [ours, theirs] =
                clients.each_mut().map(|it| (it.pipeline(&steps), result(it, has_order)));
            assert_eq!(ours, theirs, "seed {seed}: {title}");

            steps = lookups.iter().map(String::as_str).collect();
            let [ours, theirs] = clients.each_mut().map(|client| {
                let payload = client.ok("DUMP out");
                if let Some(payload) = payload.as_bytes() {
                    assert_eq!(
                        client.call(&[b"RESTORE", &b"out"[..], b"0", payload, b"REPLACE"]),
                        Reply::ok()
                    );
                }
                (client.pipeline(&steps), result(client, false).1)
            });
            assert_eq!(ours, theirs, "seed {seed}: restored after {title}");
        }
    }
}
