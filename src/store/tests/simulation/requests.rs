//! What the clients send: the workload's commands, alone and in transactions, scripts and functions.

use super::run::{one_in, one_of};
use crate::store::tests::rig::quote;
use crate::store::tests::workload::{Args, Deadlines, Dialect, Workload, family_names};

/// Commands that one client pipelines.
pub type Request = Vec<Args>;

/// Runs the commands in ARGV, each after the number of its arguments. With `call` in place of
/// `CALL`, the first error ends the script between its writes.
const RUN_ALL: &str = "local at, replies = 1, {} \
    while at <= #ARGV do \
        local count = tonumber(ARGV[at]) \
        replies[#replies + 1] = redis.CALL(unpack(ARGV, at + 1, at + count)) \
        at = at + count + 1 \
    end \
    return replies";

const COPY_BY_PAYLOAD: &str = "local key = redis.call('RANDOMKEY') \
    return key and redis.call('RESTORE', 'restored', ARGV[1], redis.call('DUMP', key), 'REPLACE')";

pub struct Requests(Workload);

impl Requests {
    /// A few families at a time build up larger and stranger values than all of them do.
    pub fn new() -> Self {
        let mut families = family_names();
        fastrand::shuffle(&mut families);
        families.truncate(one_of(&[1, 2, 3, 5, usize::MAX]));
        if one_in(2) && !families.contains(&"transactions") {
            families.push("transactions");
        }
        Self(Workload::of(&families, Dialect::Any, fastrand::u64(..), Deadlines::NearToo))
    }

    pub fn next(&mut self, now_ms: u64) -> Request {
        let script = || RUN_ALL.replace("CALL", one_of(&["call", "pcall"]));
        let name = one_of(&["first", "second"]);
        let command = match fastrand::u32(..200) {
            0..10 => self.with_commands(&["EVAL", &script(), "0"], now_ms),
            10..14 => self.with_commands(&["FCALL", name, "0"], now_ms),
            14..16 => {
                let function = format!("function(KEYS, ARGV) {} end", script());
                let code =
                    format!("#!lua name={name}\nredis.register_function('{name}', {function})");
                args(&["FUNCTION", "LOAD", "REPLACE", &code])
            }
            16 if one_in(2) => args(&["FUNCTION", "DELETE", name]),
            16 => args(&["FUNCTION", one_of(&["FLUSH", "LIST"])]),
            17..19 => args(&["EVAL", COPY_BY_PAYLOAD, "0", one_of(&["0", "40"])]),
            // The families' own reads and blocking commands seldom meet a write that is pending.
            19..30 => args(&[one_of(&["INCR", "GET", "GET"]), "counter"]),
            30..33 => args(&["BRPOP", "jobs", "0"]),
            33..36 => args(&["LPUSH", "jobs", "job"]),
            36..40 => args(&["XREAD", "BLOCK", "0", "STREAMS", "news", "$"]),
            40..44 => args(&["XADD", "news", "MAXLEN", "3", "*", "field", "value"]),
            // These span sectors, blocks or a whole segment, and some do not compress.
            44..50 => {
                let mut value = vec![b'v'; fastrand::usize(..one_of(&[1500, 6000, 20_000]))];
                let random_bytes = one_of(&[0, value.len()]);
                fastrand::fill(&mut value[..random_bytes]);
                [args(&["SET", name]), vec![value]].concat()
            }
            _ => return self.0.next(now_ms).into_iter().map(|command| command.args).collect(),
        };
        vec![command]
    }

    fn with_commands(&mut self, head: &[&str], now_ms: u64) -> Args {
        let mut all = args(head);
        for command in self.0.filling(3, now_ms) {
            all.push(command.args.len().to_string().into());
            all.extend(command.args);
        }
        all
    }
}

pub fn args(words: &[&str]) -> Args {
    words.iter().map(|word| word.as_bytes().into()).collect()
}

pub fn show(request: &Request) -> String {
    let word = |arg: &Vec<u8>| quote(&arg[..arg.len().min(30)]);
    let line = |args: &Args| args.iter().take(20).map(word).collect::<Vec<_>>().join(" ");
    request.iter().map(line).collect::<Vec<_>>().join(" ; ")
}
