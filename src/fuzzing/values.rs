//! What must hold of any data, however it came to be: commands can use it, and it comes back
//! unchanged from every form that it is written in.

#[path = "../../tests/support/reply.rs"]
#[allow(dead_code, reason = "the black-box tests use the rest")]
mod reply;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

pub use reply::Reply;

use crate::config::{Config, Encodings, Family};
use crate::engine::{Engine, Flow, Host, NoHost, Plan, Replayer, Session};
use crate::interop::{CommandWriter, Decoder, Dialect, dump};
use crate::keyspace::{Expiry, KeyHasher, Keyspace};
use crate::resp::{self, Limits, Parser, encode};
use crate::transfer::{Item, Key, jsonl};
use crate::value::hash::{MAX_DEADLINE_MS, PagedHash};
use crate::value::set::PagedSet;
use crate::value::{Kind, Malformed, Parts, Value, ValueRef};

pub const DATABASES: usize = 16;
pub const START_MS: u64 = 1_800_000_000_000;

pub fn empty_keyspace() -> Keyspace {
    Keyspace::new(DATABASES, KeyHasher::new(0))
}

/// Returns the replies, and what the connection should do next.
pub fn execute(
    engine: &mut Engine,
    session: &mut Session,
    reply: &mut resp::Reply,
    host: &dyn Host,
    args: &[impl AsRef<[u8]>],
) -> (Vec<Reply>, Flow) {
    let mut request = Vec::new();
    encode::command(&mut request, args);
    let batch = Parser::default().parse(&request, Limits::NONE, 1).unwrap();
    let flow = engine.run(&Plan::new(&batch), session, reply, host).1;
    let (mut bytes, mut replies) = (&reply.bytes[..], Vec::new());
    while !bytes.is_empty() {
        replies.push(Reply::read(&mut bytes).expect("replies are whole and well formed"));
    }
    reply.bytes.clear();
    (replies, flow)
}

/// An engine with one client, whose every command gets one reply.
pub struct Client {
    pub engine: Engine,
    session: Session,
}

impl Client {
    pub fn new(keyspace: Keyspace) -> Self {
        Self { engine: Engine::new(keyspace, Config::default()), session: Session::new(1, true) }
    }

    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.call_with(&NoHost, args)
    }

    pub fn call_with(&mut self, host: &dyn Host, args: &[impl AsRef<[u8]>]) -> Reply {
        let reply = &mut resp::Reply::default();
        let (replies, _) = execute(&mut self.engine, &mut self.session, reply, host, args);
        let [reply] = replies.try_into().expect("there is one reply");
        reply
    }
}

/// All that a keyspace holds, expired or not.
pub struct Data(pub Vec<(usize, Vec<u8>, Value, Option<u64>)>);

impl Data {
    pub fn of(mut keyspace: Keyspace) -> Self {
        let mut keys = Vec::new();
        keyspace.set_time(0, false);
        for db in 0..keyspace.databases() {
            keyspace.select(db);
            let mut cursor = None;
            while cursor != Some(0) {
                cursor = Some(keyspace.scan(cursor.unwrap_or(0), 1000, |it| {
                    keys.push((db, it.key().to_vec(), it.value().to_value(), it.deadline_ms()));
                }));
            }
        }
        Self(keys)
    }

    #[track_caller]
    pub fn assert_same(&self, other: &Self) {
        let described = |data: &Self| {
            let keys = data.0.iter().map(|(db, key, value, deadline_ms)| {
                ((*db, key.clone()), (content(value.as_ref()), *deadline_ms))
            });
            BTreeMap::from_iter(keys)
        };
        assert_eq!(described(self), described(other));
    }

    pub fn assert_carried(&self) {
        self.0.iter().for_each(|(_, _, value, _)| assert_carried(value.as_ref()));
    }
}

/// The same for equal values, whatever their encoding and hash order.
fn content(value: ValueRef<'_>) -> Vec<(Vec<u8>, Vec<u8>, Option<u64>)> {
    let mut items = Vec::new();
    if let Some(set) = value.view::<PagedSet>() {
        items.extend(set.iter().map(|member| (member.to_vec(), Vec::new(), None)));
    } else if let Some(hash) = value.view::<PagedHash>() {
        let in_range = |at_ms: Option<u64>| at_ms.map(|at_ms| at_ms.clamp(1, MAX_DEADLINE_MS));
        items.extend(
            hash.at(0)
                .iter()
                .map(|it| (it.field.into(), it.value.into(), in_range(it.deadline_ms))),
        );
    } else if value.kind() == Kind::Stream {
        // A setting decides where nodes end, so they are built anew. JSON shows what that loses,
        // but for the order of deliveries within a millisecond, which no payload holds.
        items.push((Vec::new(), payload_of(through_dump(value).as_ref()), None));
        let json = json_of(value);
        let objects = json.split(|byte| b"{}".contains(byte));
        items.extend(objects.map(|object| (object.into(), Vec::new(), None)));
    } else {
        items.push((value.kind().name().into(), payload_of(value), None));
    }
    items.sort_unstable();
    items
}

pub fn assert_carried(value: ValueRef<'_>) {
    let expected = content(value);
    assert_eq!(content(through_snapshot(value).as_ref()), expected, "through a snapshot");
    assert_eq!(content(through_dump(value).as_ref()), expected, "through DUMP");
    assert_eq!(content(through_json(value).as_ref()), expected, "through JSON");
    assert_commands_build(value);
}

fn payload_of(value: ValueRef<'_>) -> Vec<u8> {
    let mut payload = Vec::new();
    dump::write(&mut payload, value, Family::Redis);
    payload
}

pub struct PartList<'a>(pub std::vec::IntoIter<&'a [u8]>);

impl Parts for PartList<'_> {
    fn next_part(&mut self) -> Result<Option<&[u8]>, Malformed> {
        Ok(self.0.next())
    }
}

pub fn parts_of(value: ValueRef<'_>) -> Vec<Vec<u8>> {
    let mut parts = Vec::new();
    match value {
        ValueRef::Packed(_, bytes) => parts.push(bytes.to_vec()),
        ValueRef::Paged(paged) => paged.write_parts(&mut |part| parts.push(part.to_vec())),
    }
    parts
}

fn through_snapshot(value: ValueRef<'_>) -> Value {
    if let ValueRef::Packed(kind, bytes) = value {
        kind.check_packed(bytes).expect("a snapshot loads");
        return value.to_value();
    }
    let parts = parts_of(value);
    let parts = &mut PartList(Vec::from_iter(parts.iter().map(Vec::as_slice)).into_iter());
    Value::Paged(value.kind().read_parts(parts).expect("a snapshot loads"))
}

fn through_dump(value: ValueRef<'_>) -> Value {
    let (payload, mut decoder) = (payload_of(value), Decoder::new(&Encodings::default()));
    dump::read(&payload, &mut decoder).expect("a payload loads").to_value()
}

fn json_of(value: ValueRef<'_>) -> Vec<u8> {
    let mut line = Vec::new();
    jsonl::write_key(&mut line, Key { db: 0, name: b"k", value, deadline_ms: None }).unwrap();
    line
}

fn through_json(value: ValueRef<'_>) -> Value {
    let (line, mut found) = (json_of(value), None);
    let mut sink = |item: Item| {
        if let Item::Key(key) = item {
            found = Some(key.value.to_value());
        }
        Ok(())
    };
    jsonl::read(&line[..], Path::new(""), &mut sink, None).expect("a line loads");
    found.expect("it holds a key")
}

/// Commands cannot say all of a stream's bookkeeping, so their result is not compared.
fn assert_commands_build(value: ValueRef<'_>) {
    thread_local! {
        /// Making an engine would take most of the time.
        static REPLAYER: RefCell<Replayer> = Replayer::new(empty_keyspace(), &Config::default()).into();
    }
    let mut commands = Vec::new();
    encode::command(&mut commands, &["DEL", "k"]);
    let written = CommandWriter::new(Dialect::Redis8).write(b"k", None, value, |command| {
        commands.extend_from_slice(command);
        Ok(())
    });
    written.expect("the newest dialect holds any value");
    let replayed = REPLAYER.with_borrow_mut(|replayer| replayer.apply(&commands, 0, 0, 0));
    replayed.expect("a value's commands run");
}

/// For a value that a reader has accepted from another program's file.
pub fn assert_sound(value: ValueRef<'_>) {
    assert_carried(value);
    after_use(value).assert_carried();
}

/// For a value from a snapshot, whose checksums stand in for all checks that safety does not need.
pub fn assert_safe(value: ValueRef<'_>) {
    payload_of(value);
    after_use(value).0.iter().for_each(|(_, _, value, _)| drop(through_snapshot(value.as_ref())));
}

fn after_use(value: ValueRef<'_>) -> Data {
    let mut client = Client::new(empty_keyspace());
    client.engine.keyspace.set(b"k", value.to_value(), Expiry::Clear);
    client.engine.keyspace.set_time(START_MS, true);
    for line in uses(value.kind()).split(';').chain(["MEMORY USAGE k"]) {
        client.call(&line.split_whitespace().collect::<Vec<_>>());
    }
    client.engine.sweep();
    Data::of(client.engine.keyspace)
}

fn uses(kind: Kind) -> &'static str {
    match kind {
        Kind::String => "PFCOUNT k; INCR k; APPEND k a; BITCOUNT k; SETRANGE k 9000 a",
        Kind::List => "LINDEX k -2; LPOS k a RANK -1; LSET k 1 a; LPUSH k a; LREM k -1 a; RPOP k 2",
        Kind::Set => "SRANDMEMBER k -3; SADD k 1; SREM k 2; SSCAN k 0; SADD k a; SPOP k 2",
        Kind::SortedSet => {
            "ZRANDMEMBER k -3; ZINCRBY k 1 a; ZRANK k a; ZRANGE k + - BYLEX REV; ZCOUNT k 0 9; \
             GEOSEARCH k FROMLONLAT 0 0 BYRADIUS 9999 km; ZPOPMAX k 2"
        }
        Kind::Hash => {
            "HRANDFIELD k -3; HINCRBY k a 1; HPEXPIRE k 9 FIELDS 1 a; HSCAN k 0; HDEL k b"
        }
        Kind::Stream => {
            "XINFO STREAM k; XINFO GROUPS k; XINFO CONSUMERS k g; XREVRANGE k + -; XPENDING k g; \
             XADD k * a b; XADD k IDMP p i * a b; XREADGROUP GROUP g c COUNT 2 STREAMS k >; \
             XREADGROUP GROUP g c CLAIM 0 STREAMS k >; XREADGROUP GROUP g c STREAMS k 0; \
             XAUTOCLAIM k g d 0 0; XPENDING k g - + 9; XTRIM k MAXLEN 2 DELREF; XINFO GROUPS k"
        }
    }
}
