//! Valid inputs for each target, made from the tests' fixtures and templates.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::commands::outcome_of;
use super::mutation::generated;
use super::own::{IS_PAGED, SEGMENT_HEADER_BYTES, SEPARATOR};
use super::values::{START_MS, empty_keyspace, execute, parts_of};
use crate::config::{Config, Family};
use crate::disk::{BLOCK_BYTES, Disk};
use crate::engine::{NoHost, Session, table};
use crate::interop::{self, Dialect, RdbWriter};
use crate::keyspace::Piece;
use crate::log::{HistoryId, Lineage, SEGMENT_PREFIX, StreamPlace};
use crate::repository::{Base, BaseFormat, Log, LogContents, Namer, Repository, RepositoryError};
use crate::snapshot::{SnapshotWriter, Summary, snapshot_name};
use crate::store::Store;
use crate::transfer::{self, Key};
use crate::value::Value;
use crate::value::string::StrView;

type Seeds = Vec<Vec<u8>>;

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../tests/", $name)).as_slice()
    };
}

/// Words that the inputs of many targets hold.
pub fn dictionary() -> Seeds {
    let commands = table::every().map(|command| command.name.into());
    let settings = Config::default().matching(&[b"*"]).into_iter().map(|(name, _)| name.into());
    let limits = [i64::MAX, i64::MIN, -1, 1 << 32, 1 << 46].into_iter().flat_map(|limit| {
        [limit.to_string().into(), limit.to_le_bytes().into(), limit.to_be_bytes().into()]
    });
    let varints =
        [&b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"[..], b"\x81\xff\xff\xff\xff\xff\xff\xff\xff"];
    commands.chain(settings).chain(limits).chain(varints.map(Vec::from)).collect()
}

fn listed(seeds: &[&[u8]]) -> Seeds {
    seeds.iter().map(|seed| seed.to_vec()).collect()
}

pub fn commands() -> Seeds {
    let input = |seed: usize| {
        let mut lines = generated(seed, 15);
        lines.retain(|line| line.len() < 1500);
        lines.insert(0, vec![b' '; seed % super::workload::family_names().len()]);
        lines.join(&b'\n')
    };
    (0..144).map(input).collect()
}

/// Values of every type and form, the smaller of them.
fn values() -> Vec<Value> {
    let stream = b"XADD s 1 a b\nXADD s IDMP p i * a c\nXADD s * d 1\nXADD s * d 2\nXDEL s 1\n\
        XGROUP CREATE s g 0\nXREADGROUP GROUP g c COUNT 2 STREAMS s >";
    let small = b"CONFIG SET hash-max-listpack-entries 1 zset-max-listpack-entries 1\n\
        CONFIG SET set-max-listpack-entries 1 list-max-listpack-size 1\n\
        HSET h a 1 b 2\nHPEXPIRE h 9 FIELDS 1 a\nZADD z 1 a 2 b\nSADD t a b\nRPUSH l a b c";
    let inputs = listed(&[stream, small]).into_iter().chain(commands());
    let values = inputs.flat_map(|input| outcome_of(&input).0.0).map(|(_, _, value, _)| value);
    values.filter(|value| parts_of(value.as_ref()).concat().len() < 500).collect()
}

fn logs() -> impl Iterator<Item = Vec<u8>> {
    commands().into_iter().map(|input| outcome_of(&input).1).filter(|log| log.len() < 2000)
}

pub fn hll() -> Seeds {
    let values = outcome_of(b"PFADD a\nPFADD b 1 2 3 4 5 6\nPFADD c 1\nPFDEBUG TODENSE c").0.0;
    let strings = values.iter().flat_map(|(_, _, value, _)| value.as_ref().view());
    strings.map(|string: StrView| string.to_bytes().into()).collect()
}

pub fn dump() -> Seeds {
    let real = fixture!("fixtures/redis-8.8.0/payloads.jsonl").split(|&byte| byte == b'\n');
    let real = real.flat_map(serde_json::from_slice::<serde_json::Value>);
    let real = real.map(|line| BASE64_STANDARD.decode(line["payload"].as_str().unwrap()).unwrap());
    let ours = values().into_iter().zip([Family::Redis, Family::Valkey].into_iter().cycle());
    let ours = ours.map(|(value, family)| {
        let mut payload = Vec::new();
        interop::dump::write(&mut payload, value.as_ref(), family);
        payload
    });
    real.chain(ours).map(|payload| payload[..payload.len() - 8].to_vec()).collect()
}

pub fn listpack() -> Seeds {
    let (listpack, ziplist) =
        (b"\x81a\x02\x07\x01\xc1\x00\x02\xf1\x01\x02\x03", b"\x00\x01a\x03\xf2");
    let mut seeds = listed(&[b"\x09\x01a\x01\x00b", b"\x0b\x02\x01\x00\x02\x00"]);
    seeds.extend([16, 17, 20].map(|type_byte| [&[type_byte][..], listpack].concat()));
    seeds.extend([10, 12, 13].map(|type_byte| [&[type_byte][..], ziplist].concat()));
    seeds.push(b"\x17\x81a\x02\x07\x01\x09\x01".into());
    seeds
}

pub fn rdb() -> Seeds {
    let mut seeds = listed(&[
        fixture!("fixtures/redis-6.2.6/dump.rdb"),
        fixture!("fixtures/redis-8.8.0/dump.rdb"),
        fixture!("fixtures/redis-8.8.0/exotic.rdb"),
        fixture!("fixtures/redis-8.8.0/backlen.rdb"),
        fixture!("fixtures/valkey-9.1.0/dump.rdb"),
    ]);
    for (value, dialect) in values().iter().zip(Dialect::ALL.into_iter().cycle()) {
        let mut writer = RdbWriter::new(Vec::new(), dialect).unwrap();
        writer.aux(b"name", b"1").unwrap();
        if writer.key(1, b"k", Some(START_MS), value.as_ref()).is_ok() {
            seeds.push(writer.finish().unwrap());
        }
    }
    seeds
}

pub fn aof() -> Seeds {
    let preambles = [&b""[..], b"#TS:1800000000\r\n", b"REDIS0009\xff\0\0\0\0\0\0\0\0"];
    logs().zip(preambles.iter().cycle()).map(|(log, start)| [start, &log[..]].concat()).collect()
}

pub fn manifest() -> Seeds {
    listed(&[b"file a.rdb seq 1 type b\n# c\nfile \"b\\x20c\" seq 1 type h\nfile d seq 2 type i\n"])
}

pub fn jsonl() -> Seeds {
    let line = |value: &Value| {
        let key = Key { db: 1, name: b"k", value: value.as_ref(), deadline_ms: Some(START_MS) };
        let mut line = Vec::new();
        transfer::jsonl::write_key(&mut line, key).unwrap();
        line
    };
    values().iter().map(line).collect()
}

pub fn lua() -> Seeds {
    let others = listed(&[
        b"#!lua name=a\nredis.register_function{function_name='f', flags={'no-writes'}, \
          description='d', callback=function(keys) return redis.call('hgetall', keys[1]) end}",
        b"#!lua flags=no-writes\nwhile true do pcall(coroutine.wrap(function() end)) end",
        b"local t = {} for i = 1, 60 do t = {t, t, map = t} end pcall(cjson.encode, t) return t",
        b"local s = 'x' while true do s = s .. s collectgarbage('step') redis.sha1hex(s) end",
        b"local function f() ('a'):gsub('.', f) end xpcall(f, f) return redis.acl_check_cmd('ping')",
    ]);
    let scripts = fixture!("peers/scripts.txt").split(|&byte| byte == b'\n');
    scripts.map(Vec::from).chain(others).collect()
}

pub fn lua_json() -> Seeds {
    listed(&[br#"{"a":[1,-2.5e3,true,false,null,{}],"b\n\u00e9\ud83d\ude00":[[0x10,nan]]}"#])
}

pub fn lua_msgpack() -> Seeds {
    listed(&[b"\x82\xa1a\x93\x01\xd1\x01\x02\xc3\xd9\x01b\xdc\0\x02\xca\0\0\0\0\xc0"])
}

pub fn lua_struct() -> Seeds {
    listed(&[
        b">!4bi2lc0sxdf\n\x01\0\0\x02\0\0\0\0\0\0\0\x01ab\0xxxxxxxxxxxxxxxxxx",
        b"<BI3hT c2\n",
    ])
}

/// Runs `fill` in an empty folder, and returns the files that it leaves.
fn files_after(fill: impl FnOnce(&std::path::Path)) -> Vec<(String, Vec<u8>)> {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path());
    let entries = std::fs::read_dir(&folder).unwrap().map(Result::unwrap);
    entries
        .map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap()))
        .collect()
}

pub fn log() -> Seeds {
    let files = files_after(|folder| {
        let (disk, clock) = (Disk::lock(folder).unwrap(), Box::new(|| START_MS));
        let store = Store::open(disk, Config::default(), clock).unwrap();
        let mut writer = store.recover().unwrap();
        for len in [1, 20, 300_000] {
            let (session, reply) = (&mut Session::new(1, true), &mut Default::default());
            let args = ["SET", "k", &"x".repeat(len)];
            store.with_engine(|engine| execute(engine, session, reply, &NoHost, &args));
            writer.write().unwrap();
        }
        writer.seal().unwrap();
    });
    let shortened = |file: &[u8]| {
        let end = file.iter().rposition(|&byte| byte != 0).unwrap() + 100;
        [&file[..SEGMENT_HEADER_BYTES], file.get(BLOCK_BYTES..end).unwrap_or_default()].concat()
    };
    let segments = files.iter().filter(|(name, _)| name.starts_with(SEGMENT_PREFIX));
    segments.map(|(_, file)| shortened(file)).collect()
}

fn place(history: u8, repl_offset: u64) -> StreamPlace {
    StreamPlace { lineage: Lineage::root(HistoryId([history; 20])), repl_offset, db: 0 }
}

pub fn snapshot() -> Seeds {
    let keyspace = empty_keyspace();
    let partition = keyspace.hasher().partition(b"k");
    let file_of = |values: &[Value]| {
        let files = files_after(|folder| {
            let writer = SnapshotWriter::create(&Disk::lock(folder).unwrap()).unwrap();
            for (db, value) in values.iter().enumerate() {
                let mut piece = Piece::new(db, partition);
                piece.push(b"k", value.as_ref(), (db == 1).then_some(START_MS));
                writer.write(&mut piece, &mut Default::default()).unwrap();
            }
            writer.publish(Summary::of(&keyspace, [0; 16], 1, 0, place(1, 0), START_MS)).unwrap();
        });
        files.into_iter().find(|(name, _)| *name == snapshot_name(1)).unwrap().1
    };
    values().chunks(2).step_by(5).map(file_of).collect()
}

pub fn stored() -> Seeds {
    let input = |value: &Value| {
        let form = if matches!(value, Value::Paged(_)) { IS_PAGED } else { 0 };
        [vec![value.as_ref().kind() as u8 | form], parts_of(value.as_ref()).join(SEPARATOR)]
            .concat()
    };
    values().iter().map(input).collect()
}

pub fn repository() -> Seeds {
    let files = files_after(|folder| {
        let (repository, namer) =
            (Repository::open_or_create(folder, None).unwrap(), Namer::after(0));
        let name = Base::name_for(&namer.next(0));
        let fill = |out: &mut dyn Write| Ok::<_, RepositoryError>(out.write_all(&snapshot()[0]));
        let (parts, _) = repository.write_parts(&name, fill).unwrap();
        let (format, source, previous) = (BaseFormat::Snapshot, String::new(), Vec::new());
        let place = place(1, 2);
        let base = Base { name, time_ms: 1, place, format, source, previous, gap: None, parts };
        repository.complete_base(&base).unwrap();
        for (start, from, history) in [(0, 1, 1), (4, 1, 2), (8, 2, 2)] {
            let mut contents = LogContents::starting(String::new(), start, 0);
            contents.push(start, b"PING");
            let [from, history] = [from, history].map(|byte| HistoryId([byte; 20]));
            let log = Log::of(&namer.next(0), &contents, from, history, 0);
            repository.write_log(&log.name, &contents).unwrap();
        }
        repository.raise_floor(1).unwrap();
        repository.record_newest(vec![base.name]).unwrap();
    });
    let objects = files.into_iter().flat_map(|(name, bytes)| [name.into(), bytes]);
    let filled = objects.map(|bytes: Vec<u8>| if bytes.is_empty() { vec![0] } else { bytes });
    vec![Vec::from_iter(filled).join(SEPARATOR)]
}

pub fn acl() -> Seeds {
    let hash = "0".repeat(64);
    let text = format!(
        "user default on nopass ~* &* +@all -@dangerous +config|get -client|kill\n# a\n\
         user u off >p <p #{hash} !{hash} %R~a* %W~b %RW~c resetchannels &c? +select|1 (+get ~k)\n\
         user v reset allkeys allchannels allcommands nocommands resetkeys clearselectors resetpass"
    );
    text.lines().chain([&text[..]]).map(Vec::from).collect()
}

pub fn config() -> Seeds {
    let line = |(name, value): (&str, Vec<u8>)| format!("{name} \"{}\"", value.escape_ascii());
    let settings = Config::default().matching(&[b"*"]).into_iter().map(line).map(Vec::from);
    let others =
        b"save 1 2\nsave \"\"\nuser u on >p (+get ~k)\nrename-command get g\nreplicaof h 1";
    settings.chain([others.into()]).collect()
}

pub fn glob() -> Seeds {
    listed(&[b"h?l*[a-z\\]]\\*[^0]\nhello*1"])
}

pub fn numbers() -> Seeds {
    let seeds = "-12,1.5e300,0x1.8p-1070,inf,1e4900,2030-01-31T14:05:00Z,3 days ago,3fa81c07:521";
    seeds.split(',').map(Vec::from).collect()
}

pub fn replication() -> Seeds {
    let id = "a".repeat(40);
    let start = format!("+PONG\r\n+OK\r\n-ERR\r\n+FULLRESYNC {id} 7\r\n\n");
    let stream =
        "*1\r\n$5\r\nMULTI\r\n*1\r\n$4\r\nEXEC\r\n\n*2\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n";
    vec![format!("{start}$3\r\nabc{stream}").into(), format!("{start}$EOF:{id}\r\nabc{id}").into()]
}

pub fn reply() -> Seeds {
    listed(&[b"\n*4\r\n+OK\r\n*2\r\n:-7\r\n*1\r\n$1\r\na\r\n*0\r\n*2\r\n$-1\r\n-ERR no\r\n*-1\r\n"])
}

pub fn resp() -> Seeds {
    logs().take(10).chain([b"SET \"a\\x41\\n\" 'b\\''\r\n*0\r\n".into()]).collect()
}
