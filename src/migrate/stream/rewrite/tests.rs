use super::{Rewriter, Step};
use crate::interop::Dialect::{self, Redis8, Redis62, Redis74, Valkey9};

/// The steps of one command, a line each.
fn steps(source: Dialect, target: Dialect, line: &str) -> String {
    let text = |args: &[&[u8]]| String::from_utf8(args.join(&b' ')).unwrap();
    let mut steps = Vec::new();
    let emit = &mut |step: Step| {
        steps.push(match step {
            Step::Set { key, value, deadline } => {
                format!("set {} {deadline:?}", text(&[key, value]))
            }
            Step::Delete { key, existed } => format!("delete {} {existed}", text(&[key])),
            Step::Expire { key, deadline } => format!("expire {} {deadline:?}", text(&[key])),
            Step::ExpireFields { deadline_ms, fields, .. } => {
                format!("fields {} {deadline_ms:?}", text(fields))
            }
            Step::Edit { args, .. } => text(args),
            Step::NeedsField { field: it, .. } | Step::NeedsEntry { id: it, .. } => {
                format!("needs {}", text(&[it]))
            }
            Step::Flow(flow) => {
                let outputs =
                    flow.outputs.iter().map(|&(db, name)| format!(" {db}:{}", text(&[name])));
                format!("{} ->{}", text(flow.args).trim_end(), outputs.collect::<String>())
            }
            Step::Recopy((db, name)) => format!("recopy {db}:{}", text(&[name])),
        })
    };
    let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
    let control = Rewriter { source, target, db: 2, emit }.rewrite(&args);
    steps.extend(control.map(|control| format!("{control:?}")));
    steps.join("; ")
}

#[test]
fn commands_become_what_the_target_takes_from_a_client() {
    #[rustfmt::skip]
    let cases = [
        (Redis8, Redis62, "SET k v IFEQ PXAT GET PXAT 7", "set k v Some(At(7))"),
        (Redis8, Redis62, "MSETEX 2 a 1 b 2 NX KEEPTTL", "SET a 1 KEEPTTL; SET b 2 KEEPTTL"),
        (Redis62, Redis8, "SETEX k 3 v", "set k v Some(In(3000))"),
        (Redis8, Redis62, "PEXPIREAT k 9 GT", "expire k At(9)"),
        (Valkey9, Redis8, "UNLINK a b", "delete a false; delete b false"),
        (Valkey9, Redis62, "HGETDEL k FIELDS 2 a b", "HDEL k a b"),
        (Redis8, Redis62, "HSETEX k KEEPTTL FIELDS 1 f v", "HSET k f v"),
        (Redis8, Redis74, "HSETEX k FNX FIELDS 1 FIELDS v PXAT 5", "HSET k FIELDS v; fields FIELDS Some(5)"),
        (Redis8, Redis62, "HPEXPIREAT k 5 FIELDS 1 f", "recopy 2:k"),
        (Redis8, Valkey9, "HPEXPIREAT k 5 GT FIELDS 2 a b", "fields a b Some(5)"),
        (Valkey9, Redis8, "HPEXPIREAT k 5 GT FIELDS 2 a b", "recopy 2:k"),
        (Redis8, Valkey9, "XADD k KEEPREF MAXLEN = 5 LIMIT 9 IDMP p i 1-1 LIMIT v", "XADD k MAXLEN = 5 1-1 LIMIT v"),
        (Redis8, Redis8, "XADD k IDMP p i 1-1 f v", "XADD k 1-1 f v; XIDMPRECORD k p i 1-1"),
        (Redis8, Redis8, "XADD k IDMPAUTO p * f v", ""),
        (Redis8, Valkey9, "XTRIM k MINID = 5-0 ACKED", "recopy 2:k"),
        (Redis8, Valkey9, "XDELEX k KEEPREF IDS 2 1-1 1-2", "XDEL k 1-1 1-2"),
        (Redis8, Redis62, "XGROUP CREATE k g 0 ENTRIESREAD 1 MKSTREAM", "XGROUP CREATE k g 0 MKSTREAM"),
        (Redis8, Redis62, "XCLAIM k g c 0 1-1 FORCE", "needs 1-1; XCLAIM k g c 0 1-1 FORCE"),
        (Redis8, Valkey9, "BITOP DIFF d a b", "recopy 2:d"),
        (Redis8, Valkey9, "COPY a b DB 4", "COPY a b REPLACE DB -> 4:b"),
        (Redis8, Valkey9, "RENAMENX a b", "RENAME a b -> 2:a 2:b"),
        (Redis8, Redis8, "SORT a BY w* STORE d", "recopy 2:d"),
        (Redis8, Redis8, "VADD k VALUES 1 1 e", "Unknown"),
        (Redis8, Redis8, "ping", ""),
    ];
    for (source, target, line, expected) in cases {
        assert_eq!(steps(source, target, line), expected, "{line} for {target}");
    }
}

#[test]
fn no_command_panics_whatever_its_arguments() {
    const WORDS: [&str; 16] = [
        "k",
        "0",
        "1",
        "-1",
        "9223372036854775807",
        "FIELDS",
        "PXAT",
        "EX",
        "DB",
        "IDS",
        "MAXLEN",
        "=",
        "IDMP",
        "*",
        "STORE",
        "IFEQ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for command in crate::engine::table::every() {
        for _ in 0..60 {
            let mut line = command.name.replace('|', " ");
            (0..random.usize(..8))
                .for_each(|_| line += &format!(" {}", WORDS[random.usize(..WORDS.len())]));
            steps(Valkey9, [Redis62, Redis8][random.usize(..2)], &line);
        }
    }
}
