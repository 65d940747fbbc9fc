//! Makes and changes inputs of the `commands` target a word or a command at a time, since few
//! changes of bytes get past a command's syntax.

use std::cell::RefCell;

use fastrand::Rng;

use super::commands::SCRIPT;
use super::values::START_MS;
use super::workload::{Deadlines, Dialect, Workload, family_names};
use crate::engine::table;

const EDGES: &str = "0 1 -1 2 -2 63 64 65 127 128 255 256 8191 8192 8193 65535 131071 1048575 \
    2147483647 -2147483648 4294967295 4294967296 70368744177663 70368744177664 281474976710655 \
    9007199254740993 9223372036854775 9223372036854776 4611686018427387904 -4611686018427387904 \
    9223372036854775807 -9223372036854775807 -9223372036854775808 18446744073709551615 \
    1800000000000 1800000001 inf -inf nan -0 1e308 5e-324 1e4000 0x1p-1074 (0 (inf [ ( + - * $ > \
    0-0 0-1 0-* 18446744073709551615-18446744073709551615 18446744073709551615-* (0-0 \
    1-18446744073709551615 #0 #9223372036854775807 i64 u63 i1 \"\" x*64 x*65 x*8192 x*20000";

/// What the templates lack, since it cannot be compared with another server.
const OTHERS: &str = "#client 0; #client 1; #client 2; #client 1; #client 0; #wait 1; #wait 60; \
    #wait 3000; #wait 4000000000; #sweep; #sweep; HELLO 3; HELLO 2 AUTH u p SETNAME n; RESET; \
    SELECT 1; MULTI; EXEC; MONITOR; SUBSCRIBE a b; PSUBSCRIBE *; SSUBSCRIBE a; UNSUBSCRIBE; \
    PUBLISH a b; PUBSUB NUMSUB a; CLIENT TRACKING on BCAST PREFIX s; CLIENT TRACKING on OPTIN; \
    CLIENT TRACKING on REDIRECT 2 NOLOOP; CLIENT CACHING yes; CLIENT REPLY SKIP; CLIENT LIST ID 1; \
    CLIENT KILL ID 2 MAXAGE 0 SKIPME no; CLIENT UNBLOCK 1 ERROR; CLIENT PAUSE 5 WRITE; \
    CLIENT SETINFO LIB-NAME a; ACL SETUSER u on >p ~s* %R~h* &a +@all -del (+del ~list*); AUTH u p; \
    ACL SETUSER default -@write; ACL DELUSER u; ACL LOG 1; ACL DRYRUN u GET a; INFO everything; \
    COMMAND GETKEYSANDFLAGS ZUNIONSTORE a 2 b c; COMMAND DOCS get; COMMAND LIST FILTERBY PATTERN x*; \
    SLOWLOG GET 1; LATENCY HISTOGRAM set; MEMORY USAGE hash:0 SAMPLES 1; OBJECT FREQ set:0; \
    WAITAOF 0 0 1; LOLWUT VERSION 5; MIGRATE h 1 \"\" 0 1 COPY KEYS set:0; SWAPDB 0 1; \
    CONFIG SET notify-keyspace-events AKEmn; CONFIG SET maxmemory 9000 maxmemory-policy allkeys-lfu; \
    CONFIG SET maxmemory 5000 maxmemory-policy volatile-ttl; CONFIG SET hll-sparse-max-bytes 30; \
    CONFIG SET hash-max-listpack-entries 2 set-max-intset-entries 2 set-max-listpack-entries 2; \
    CONFIG SET zset-max-listpack-entries 2 list-max-listpack-size 2 stream-node-max-entries 2; \
    CONFIG SET slowlog-log-slower-than 0 stream-node-max-bytes 50";

thread_local! {
    /// One for each family, so that an input's commands meet on the same keys.
    static WORKLOADS: RefCell<Vec<Workload>> = RefCell::new(
        family_names()
            .iter()
            .map(|name| Workload::of(&[name], Dialect::Any, 1, Deadlines::NearToo))
            .collect(),
    );
}

/// The lines of about `count` templates of one family, which `seed` picks.
pub fn generated(seed: usize, count: usize) -> Vec<Vec<u8>> {
    WORKLOADS.with_borrow_mut(|workloads| {
        let family = seed % workloads.len();
        let commands = (0..count).flat_map(|_| workloads[family].next(START_MS));
        let spell_all = |args: &[Vec<u8>]| Vec::from_iter(args.iter().map(|arg| spell(arg)));
        commands.map(|command| spell_all(&command.args).join(" ").into_bytes()).collect()
    })
}

fn spell(word: &[u8]) -> String {
    if word.len() > 8 && word.iter().all(|&byte| byte == b'x') {
        format!("x*{}", word.len())
    } else if !word.is_empty()
        && word.iter().all(|it| it.is_ascii_graphic() && !b"\"'".contains(it))
    {
        String::from_utf8_lossy(word).into()
    } else {
        format!("\"{}\"", word.escape_ascii())
    }
}

/// The first line of an input names its family by its length.
pub fn mutate_commands(data: &[u8], seed: u32) -> Vec<u8> {
    let rng = &mut Rng::with_seed(seed.into());
    let mut lines: Vec<_> = data.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    for _ in 0..rng.usize(1..5) {
        let (at, other) = (rng.usize(..lines.len()), lines[rng.usize(..lines.len())].clone());
        let family = if rng.u8(..8) == 0 { rng.usize(..) } else { lines[0].len() };
        match rng.u8(..16) {
            0..4 => drop(lines.splice(at + 1..=at, generated(family, rng.usize(1..4)))),
            4 | 5 => lines.insert(at + 1, pick(rng, OTHERS.split("; ")).into()),
            6 => lines.insert(at + 1, other),
            7 if at > 0 => drop(lines.remove(at)),
            8 => lines.insert(at + 1, [format!("EVAL \"{SCRIPT}\" 0 ").into(), other].concat()),
            _ if at > 0 => lines[at] = with_another_word(&lines[at], &other, rng),
            _ => {}
        }
    }
    lines.join(&b'\n')
}

fn with_another_word(line: &[u8], other: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut words: Vec<_> = line.split(|&byte| byte == b' ').collect();
    let is_number = |at: &usize| words[*at].first().is_some_and(|it| b"-0123456789".contains(it));
    let numbers: Vec<_> = (0..words.len()).filter(is_number).collect();
    let (at, edge) = (rng.usize(..words.len()), pick(rng, EDGES.split(' ')).as_bytes());
    let borrowed = pick(rng, other.split(|&byte| byte == b' '));
    let name = pick(rng, table::every()).name.replace('|', " ");
    match rng.u8(..10) {
        0 => words[0] = name.as_bytes(),
        1 => words.insert(at + 1, borrowed),
        2 => words[at] = borrowed,
        3 => drop(words.remove(at)),
        4 => words[at] = edge,
        _ => words[rng.choice(numbers).unwrap_or(at)] = edge,
    }
    words.join(&b' ')
}

fn pick<T>(rng: &mut Rng, items: impl Iterator<Item = T>) -> T {
    rng.choice(Vec::from_iter(items)).expect("there is one")
}
