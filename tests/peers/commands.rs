//! The command table against Redis's. ACL rules mean the same only if these agree.

use std::collections::BTreeSet;

use crate::support::{Client, Launch, Program, Reply, now_ms};
use crate::workload::{Deadlines, Workload};

/// The entries of COMMAND, with those of subcommands.
fn entries(client: &mut Client) -> Vec<Vec<Reply>> {
    let all = client.ok("COMMAND");
    let subcommands = all.items().iter().flat_map(|entry| entry.items()[9].items());
    all.items().iter().chain(subcommands).map(|entry| entry.items().to_vec()).collect()
}

fn texts(reply: &Reply) -> BTreeSet<String> {
    reply.items().iter().map(Reply::text).collect()
}

/// Arity, key positions, categories, and the flags that clients route by.
fn essence(entry: &[Reply]) -> String {
    let mut flags = texts(&entry[2]);
    flags
        .retain(|flag| ["write", "readonly", "admin", "movablekeys", "no_auth"].contains(&&**flag));
    format!("{:?} {:?} {:?} {flags:?}", &entry[..2], &entry[3..6], texts(&entry[6]))
}

#[test]
fn every_command_has_the_arity_keys_and_categories_that_it_has_in_redis() {
    let servers =
        [Program::Perdure, Program::Redis, Program::Valkey].map(|it| Launch::new(it).start());
    let [ours, redis, valkey] = servers.each_ref().map(|server| entries(&mut server.client()));
    let mut differences = Vec::new();
    for entry in &ours {
        match redis.iter().chain(&valkey).find(|theirs| theirs[0] == entry[0]) {
            Some(theirs) if essence(theirs) == essence(entry) => {}
            theirs => differences.push((essence(entry), theirs.map(|it| essence(it)))),
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");

    let manual = include_str!("../../docs/commands.md");
    for name in redis.iter().chain(&valkey).map(|entry| entry[0].text().to_uppercase()) {
        let is_listed = manual.contains(&format!("`{}`", name.replace('|', " ")));
        assert!(is_listed || name.ends_with("|HELP"), "the catalogue lacks {name}");
    }
}

#[test]
fn every_command_uses_its_keys_as_it_does_in_redis() {
    let servers = [Program::Perdure, Program::Redis].map(|it| Launch::new(it).start());
    let [mut ours, mut redis] = servers.each_ref().map(|server| server.client());
    let mut requests: Vec<Vec<Vec<u8>>> = Vec::new();
    for entry in entries(&mut ours) {
        let mut request: Vec<_> = entry[0].text().split('|').map(Vec::from).collect();
        request.resize(request.len().max(entry[1].integer().unsigned_abs() as usize), b"1".into());
        let has_one_key = entry[3] == entry[4] && entry[3].integer() > 0;
        requests.extend((!has_one_key).then(|| [&request[..], &[b"2".into()]].concat()));
        requests.push(request);
    }
    let mut workload = Workload::new(1, Deadlines::Far);
    let varied = (0..2000).flat_map(|_| workload.next(now_ms())).map(|command| command.args);
    // Where a request is refused, it does not matter which of its arguments count as keys.
    let mut runner = servers[1].client();
    requests.extend(varied.filter(|args| {
        let name = args[0].to_ascii_lowercase();
        let may_wait = (name.starts_with(b"b") && !name.starts_with(b"bit"))
            || args.iter().any(|arg| arg.eq_ignore_ascii_case(b"block"));
        !may_wait && !runner.call(args).is_error()
    }));
    let mut differences = Vec::new();
    for request in requests {
        let args = [&[b"COMMAND".into(), b"GETKEYSANDFLAGS".into()], &request[..]].concat();
        let (ours, theirs) = (ours.call(&args), redis.call(&args));
        if ours != theirs && !theirs.is_error() {
            differences
                .push(format!("{}: {ours:?}, not {theirs:?}", request.join(&b' ').escape_ascii()));
        }
    }
    assert!(differences.is_empty(), "{:#?}", &differences[..differences.len().min(30)]);
}
