//! Scripts: their place in the log, their sandbox, and what other clients see of a slow one.

use crate::functions::library;
use crate::support::{Client, Launch, Reply, Server, encode, wait_until};
use crate::{connected, quick};

fn eval(client: &mut Client, script: &str) -> Reply {
    client.call(&["EVAL", script, "0"])
}

#[track_caller]
fn assert_fails(client: &mut Client, script: &str, expected: &str) {
    let reply = eval(client, script);
    assert!(reply.error().contains(expected), "{script}: {reply:?}");
}

/// Returns the script's client, and one that connected after it became busy.
fn start_endless(server: &Server, mut runner: Client, script: &str) -> (Client, Client) {
    let slow_scripts = || server.output().matches("is still running").count();
    let (mut request, before) = (Vec::new(), slow_scripts());
    runner.ok("CONFIG SET busy-reply-threshold 10");
    encode(&mut request, &["EVAL", script, "0"]);
    runner.write(&request);
    wait_until("the script is busy", || slow_scripts() > before);
    (runner, server.client())
}

#[test]
fn effects_are_logged_and_not_the_script_even_when_it_fails() {
    let (mut server, mut client) = connected();
    let script = "redis.call('select', 1) redis.call('set', 'n', math.random(1e9)) error('late')";
    assert_fails(&mut client, script, "late");
    assert!(client.ok("GET n").is_null());
    let written = client.pipeline(&["SELECT 1", "GET n"]);
    assert!(!written[1].is_null());
    server.kill_and_restart();
    assert_eq!(server.client().pipeline(&["SELECT 1", "GET n"]), written);
}

#[test]
fn a_blocked_client_sees_only_the_end_of_a_script() {
    let (server, mut client) = connected();
    let mut waiter = server.client();
    waiter.send("BLPOP jobs 0");
    client.wait_for_info("blocked_clients", "1");
    eval(&mut client, "redis.call('lpush', 'jobs', 'early') redis.call('lpush', 'jobs', 'late')");
    assert_eq!(waiter.read(), Reply::bulks(&["jobs", "late"]));
}

#[test]
fn functions_run_after_a_snapshot_a_replay_and_replication() {
    let (mut server, mut client) = connected();
    client.call(&["FUNCTION", "LOAD", &library("saved", 1)]);
    client.ok("SAVE");
    client.call(&["FUNCTION", "LOAD", &library("logged", 2)]);
    let clash = library("saved", 3).replace("name=saved", "name=other");
    assert!(client.call(&["FUNCTION", "LOAD", &clash]).error().contains("saved already exists"));
    server.kill_and_restart();
    let replica = quick().start();
    let (mut client, mut follower) = (server.client(), replica.client());
    follower.ok(&format!("REPLICAOF 127.0.0.1 {}", server.port()));
    follower.wait_for_info("master_link_status", "up");
    for client in [&mut client, &mut server.client()] {
        assert_eq!(
            client.pipeline(&["FCALL saved 0", "FCALL logged 0"]),
            [1, 2].map(Reply::Integer)
        );
    }
    assert!(follower.run("FCALL saved 0").error().starts_with("READONLY"));
    assert_fails(&mut follower, "redis.call('set', 'a', 1)", "READONLY");
    let reader = "#!lua name=logged\nredis.register_function{function_name='logged', \
        callback=function() return 4 end, flags={'no-writes'}}";
    client.call(&["FUNCTION", "LOAD", "REPLACE", reader]);
    wait_until("the replica has it", || follower.run("FCALL_RO logged 0") == Reply::Integer(4));
}

#[test]
fn a_slow_script_can_be_killed_however_it_catches_errors() {
    for threads in ["1", "2"] {
        let server = quick().set("io-threads", threads).start();
        for body in [
            "spin()",
            "pcall(spin)",
            "xpcall(spin, spin)",
            "coroutine.resume(coroutine.create(spin))",
            "redis.pcall('ping')",
        ] {
            let script = format!("local function spin() while 1 do end end while 1 do {body} end");
            let (mut runner, mut other) = start_endless(&server, server.client(), &script);
            assert!(other.run("GET a").error().starts_with("BUSY"));
            assert!(other.run("FUNCTION KILL").error().starts_with("BUSY"));
            other.ok("SCRIPT KILL");
            assert!(runner.read().error().contains("killed by user"), "{body}");
            assert_eq!(eval(&mut other, "return 1").integer(), 1);
        }
    }
}

#[test]
fn killing_a_script_takes_the_password() {
    let server = quick().start();
    let mut admin = server.client();
    admin.ok("CONFIG SET requirepass secret");
    let (mut admin, mut other) = start_endless(&server, admin, "while 1 do end");
    assert!(other.run("SCRIPT KILL").error().starts_with("NOAUTH"));
    other.ok("AUTH secret");
    other.ok("SCRIPT KILL");
    assert!(admin.read().is_error());
}

#[test]
fn shutdown_nosave_discards_all_that_an_unkillable_script_wrote() {
    let mut server = Launch::perdure().start();
    server.client().ok("SET kept 1");
    let script = "redis.call('incr', 'kept') redis.call('set', 'new', 1) while 1 do end";
    let (_runner, mut other) = start_endless(&server, server.client(), script);
    assert!(other.run("SCRIPT KILL").error().starts_with("UNKILLABLE"));
    assert!(other.run("SHUTDOWN").error().starts_with("BUSY"));
    other.send("SHUTDOWN NOSAVE");
    assert!(server.wait().success());
    server.start();
    assert_eq!(
        server.client().pipeline(&["GET kept", "GET new"]),
        [Reply::bulk("1"), Reply::NullBulk]
    );
}

#[test]
fn a_script_reaches_no_files_and_changes_nothing_shared() {
    let (_server, mut client) = connected();
    for name in ["io", "dofile", "loadfile", "require", "debug", "getfenv", "setfenv", "newproxy"] {
        assert_fails(&mut client, &format!("return {name}"), "nonexistent global");
    }
    for script in [
        "leak = 1",
        "rawset(_G, 'leak', 1)",
        "table.insert(redis, 1)",
        "string.len = nil",
        "getmetatable('').__index.len = nil",
        "setmetatable(math, nil)",
        "select(2, pairs(cjson)).encode = nil",
        "loadstring('leak = 1')()",
    ] {
        assert_fails(&mut client, script, "readonly table");
    }
    assert_fails(&mut client, "assert(loadstring(string.dump(function() end)))", "binary chunk");
    assert_fails(&mut client, "\x1bLua", "binary chunk");
    for command in ["'config', 'get', 'dir'", "'eval', '', 0", "'subscribe', 'a'", "'shutdown'"] {
        assert_fails(&mut client, &format!("redis.call({command})"), "not allowed from script");
    }
}

#[test]
fn a_script_that_outgrows_memory_or_the_stack_only_fails() {
    let server = quick().set("lua-memory-limit", "1mb").start();
    let client = &mut server.client();
    let doubled = "local t = {} for i = 1, 60 do t = {t, t, t, t} end";
    for script in [
        "local s = 'x' while 1 do s = s .. s end",
        "local t = {} while 1 do t[#t + 1] = {} end",
        "cjson.decode('[' .. ('{},'):rep(1e5))",
        &format!("{doubled} return t"),
        &format!("{doubled} cjson.encode(t)"),
        &format!("{doubled} cmsgpack.pack(t)"),
    ] {
        assert_fails(client, script, "lua-memory-limit");
    }
    for (script, expected) in [
        ("cmsgpack.unpack(('\\145'):rep(1e4))", "stack limit"),
        ("cmsgpack.unpack(('\\1'):rep(1e4))", "stack limit"),
        ("struct.unpack(('b'):rep(1e4), ('a'):rep(1e4))", "stack limit"),
        ("cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e4))", "too many nested"),
        ("(('a'):rep(1e5)):find(('.?'):rep(1e5))", "too complex"),
        ("local function f() ('a'):gsub('.', f) end f()", "stack overflow"),
    ] {
        assert_fails(client, script, expected);
    }
    assert_eq!(eval(client, "return #('x'):rep(1e5)").integer(), 100_000);
}

#[test]
fn eval_evicts_the_least_recently_used_script_but_never_a_loaded_one() {
    let (_server, mut client) = connected();
    let sha = |number| sha1_smol::Sha1::from(format!("return {number}")).digest().to_string();
    client.call(&["SCRIPT", "LOAD", "return 0"]);
    for number in (1..=500).chain([1, 501]) {
        eval(&mut client, &format!("return {number}"));
    }
    let known = client.ok(&format!("SCRIPT EXISTS {}", [0, 1, 2, 3].map(sha).join(" ")));
    assert_eq!(known.items(), [1, 1, 0, 1].map(Reply::Integer));
}

#[test]
fn a_script_of_many_short_coroutines_can_be_killed() {
    let (server, runner) = connected();
    let script = "local function f(d) if d > 0 then for i = 1, 50 do coroutine.wrap(f)(d - 1) end end end f(12)";
    let (mut runner, mut other) = start_endless(&server, runner, script);
    other.ok("SCRIPT KILL");
    assert!(runner.read().is_error());
}

#[test]
fn unpack_refuses_a_range_that_would_overflow() {
    let (_server, mut client) = connected();
    assert_fails(&mut client, "return unpack({1}, -999999999)", "too many results");
}

#[test]
fn a_script_that_is_out_of_memory_and_of_stack_at_once_leaves_the_server_running() {
    let server = quick().set("lua-memory-limit", "1mb").start();
    let script = "local tables, texts, count = nil, {}, 0
        for i = 1, 100 do texts[i] = false end
        local function take_most() while true do tables = {tables} end end
        local function take_rest() count = count + 1 texts[count] = string.char(count) end
        local function dive(depth)
            local next = coroutine.create(dive)
            if depth == 0 then pcall(take_most) for i = 1, 9 do pcall(take_rest) end end
            coroutine.resume(next, depth - 1)
        end
        for depth = 196, 200 do tables = nil collectgarbage() dive(depth) end";
    eval(&mut server.client(), script);
    assert_eq!(server.client().ok("PING").text(), "PONG");
}

#[test]
fn a_script_cannot_stop_the_collector_for_later_ones() {
    let server = quick().set("lua-memory-limit", "1mb").start();
    let client = &mut server.client();
    assert_eq!(eval(client, "return collectgarbage('stop')").integer(), 0);
    assert_eq!(eval(client, "for i = 1, 1e5 do local t = {} end return 1").integer(), 1);
}
