//! What applications commonly build, carried across a crash.

use crate::support::{Client, Launch, Reply};

const RELEASE: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";
const FIXED_WINDOW: &str = "local count = redis.call('incr', KEYS[1])
    if count == 1 then redis.call('expire', KEYS[1], 600) end
    return count <= 3 and 1 or 0";
const SLIDING_WINDOW: &str = "redis.call('zremrangebyscore', KEYS[1], 0, ARGV[1] - 100)
    if redis.call('zcard', KEYS[1]) >= 3 then return 0 end
    return redis.call('zadd', KEYS[1], ARGV[1], ARGV[1])";
const TAKE_DUE: &str = "local due = redis.call('zrangebyscore', KEYS[1], 0, ARGV[1])
    if #due > 0 then redis.call('zrem', KEYS[1], unpack(due)) end
    return due";

fn eval(client: &mut Client, script: &str, key: &str, arg: &str) -> Reply {
    client.call(&["EVAL", script, "1", key, arg])
}

#[test]
fn the_classic_recipes_go_on_where_a_crash_left_them() {
    let mut server = Launch::perdure().start();
    let client = &mut server.client();
    client.ok("SET lock owner NX PX 600000");
    for time in ["10", "50", "90"] {
        assert_eq!(eval(client, FIXED_WINDOW, "fixed", "").integer(), 1);
        assert_eq!(eval(client, SLIDING_WINDOW, "sliding", time).integer(), 1);
    }
    client.ok("ZADD delayed 10 soon 20 later 30 last");
    assert_eq!(eval(client, TAKE_DUE, "delayed", "15"), Reply::bulks(&["soon"]));
    client.ok("LPUSH jobs first second");
    assert_eq!(client.ok("LMOVE jobs working RIGHT LEFT").text(), "first");
    for day in [0, 1, 5] {
        client.ok(&format!("SETBIT sign-ins {day} 1"));
    }
    client.ok("ZADD board 10 ann 20 bob 15 cy");
    client.ok("ZINCRBY board 15 ann");
    client.ok("XGROUP CREATE events workers 0 MKSTREAM");
    client.pipeline(&["XADD events 1-0 n 1", "XADD events 2-0 n 2", "XADD events 3-0 n 3"]);
    client.ok("XREADGROUP GROUP workers crashed COUNT 2 STREAMS events >");
    assert_eq!(client.ok("XACK events workers 1-0").integer(), 1);

    server.kill_and_restart();
    let client = &mut server.client();

    assert!(client.ok("SET lock rival NX PX 600000").is_null());
    assert_eq!(["rival", "owner"].map(|who| eval(client, RELEASE, "lock", who).integer()), [0, 1]);
    assert_eq!(eval(client, FIXED_WINDOW, "fixed", "").integer(), 0);
    assert!((1..=600).contains(&client.ok("TTL fixed").integer()));
    let admitted = ["100", "110"].map(|now| eval(client, SLIDING_WINDOW, "sliding", now).integer());
    assert_eq!(admitted, [0, 1]);
    assert_eq!(eval(client, TAKE_DUE, "delayed", "25"), Reply::bulks(&["later"]));
    assert_eq!(client.ok("LMOVE working jobs LEFT RIGHT").text(), "first");
    assert_eq!(client.ok("LRANGE jobs 0 -1"), Reply::bulks(&["second", "first"]));
    assert_eq!(client.ok("BITCOUNT sign-ins").integer(), 3);
    assert_eq!(client.ok("BITPOS sign-ins 0").integer(), 2);
    assert_eq!(client.ok("ZRANGE board 0 -1 REV"), Reply::bulks(&["ann", "bob", "cy"]));
    let claimed = client.ok("XAUTOCLAIM events workers heir 0 0 JUSTID");
    assert_eq!(claimed.items()[1], Reply::bulks(&["2-0"]));
    let unread = client.ok("XREADGROUP GROUP workers heir STREAMS events >");
    assert_eq!(unread.items()[0].items()[1].items()[0].items()[0].text(), "3-0");
}
