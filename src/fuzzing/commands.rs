//! Commands from several clients. Replaying what they logged must give the data that they gave.
//!
//! The input has a command on each line, quoted as in a config file. `x*N` stands for N times `x`.
//! `#client N` changes the sender, `#wait N` lets N milliseconds pass, and `#sweep` does the
//! periodic work.

use super::values::{Client, Data, START_MS, empty_keyspace, execute};
use crate::config::Config;
use crate::engine::{
    Bell, Endpoints, Engine, Flow, Link, NoHost, Replayer, Served, Session, table,
};
use crate::resp::number::parse_i64;
use crate::resp::{Reply, words};

/// Other code might never end.
pub const SCRIPT: &str = "return redis.call(unpack(ARGV))";
/// This bounds what an offset or a count can ask for.
const MAX_STRING_BYTES: usize = 128 << 10;
const MAX_FILLER_BYTES: usize = 70_000;
/// A few appends and unions can double the data at every line.
const MAX_DATA_BYTES: usize = 2 << 20;

struct Server {
    engine: Engine,
    replayer: Replayer,
    clients: [Connection; 3],
    sender: usize,
    /// No client has asked for more or fewer replies than one to a command.
    has_plain_replies: bool,
}

struct Connection {
    session: Session,
    reply: Reply,
}

struct Patient;

impl Link for Patient {
    fn is_gone(&self) -> bool {
        false
    }

    fn deliver(self: Box<Self>, _: Served) {}
}

pub fn commands(data: &[u8]) {
    let mut server = Server::new();
    server.run_all(data);
    let replayed = Data::of(server.replayer.into_keyspace());
    let data = Data::of(server.engine.keyspace);
    data.assert_same(&replayed);
    data.assert_carried();
}

/// What the commands in `data` leave, and what they logged.
pub fn outcome_of(data: &[u8]) -> (Data, Vec<u8>) {
    let mut server = Server::new();
    let log = server.run_all(data);
    (Data::of(server.engine.keyspace), log)
}

/// The data is a string that may be a HyperLogLog. Elements that it has seen must change no count.
pub fn hll(data: &[u8]) {
    let mut client = Client::new(empty_keyspace());
    client.call(&[b"SET", &b"k"[..], data]);
    let mut run = |line: &str| client.call(&line.split(' ').collect::<Vec<_>>());
    let recount = |run: &mut dyn FnMut(&str) -> super::values::Reply| {
        run("COPY k copy REPLACE");
        run("PFDEBUG TODENSE copy");
        run("PFCOUNT copy other")
    };
    run("PFDEBUG DECODE k");
    run("PFCOUNT k");
    run("PFADD k a b c d e f g h");
    let count = recount(&mut run);
    run("PFADD other a b c");
    run("PFMERGE k other");
    assert_eq!(recount(&mut run), count);
}

pub fn words_of(line: &[u8]) -> Vec<Vec<u8>> {
    let expand = |word: Vec<u8>| match word.strip_prefix(b"x*").and_then(parse_i64) {
        Some(len @ 0..) => vec![b'x'; MAX_FILLER_BYTES.min(len as usize)],
        _ => word,
    };
    words::split(line).unwrap_or_default().into_iter().map(expand).collect()
}

impl Server {
    fn new() -> Self {
        let config = Config { proto_max_bulk_len: MAX_STRING_BYTES, ..Config::default() };
        let mut engine = Engine::new(empty_keyspace(), config);
        engine.keyspace.set_time(START_MS, true);
        let clients = [(); 3].map(|()| Connection::new(&mut engine));
        let replayer = Replayer::new(empty_keyspace(), &Config::default());
        Self { engine, replayer, clients, sender: 0, has_plain_replies: true }
    }

    fn run_all(&mut self, data: &[u8]) -> Vec<u8> {
        let mut log = Vec::new();
        for line in data.split(|&byte| byte == b'\n') {
            let words = words_of(line);
            self.run(&Vec::from_iter(words.iter().map(Vec::as_slice)));
            self.engine.journal.drain(self.engine.keyspace.now_ms(), |stamp, _, units| {
                let replayed = self.replayer.apply(units, 0, stamp.db as usize, stamp.time_ms);
                replayed.expect("what was logged replays");
                log.append(units);
            });
            self.engine.keyspace.garbage.clear();
            if self.engine.keyspace.used_bytes() > MAX_DATA_BYTES {
                break;
            }
        }
        log
    }

    fn run(&mut self, args: &[&[u8]]) {
        let number = |word: &[u8]| parse_i64(word).unwrap_or(0) as u32;
        match args {
            [] => {}
            [b"#client", index] => self.sender = number(index) as usize % self.clients.len(),
            [b"#wait", millis] => {
                let now_ms = self.engine.keyspace.now_ms() + u64::from(number(millis));
                self.engine.keyspace.set_time(now_ms, true);
            }
            [b"#sweep"] => {
                self.engine.sweep();
                self.engine.tend_clients();
                self.clients.iter().for_each(|it| _ = self.engine.retry_if_due(it.session.id));
            }
            _ if is_bounded(args) => self.send(args),
            _ => {}
        }
    }

    fn send(&mut self, args: &[&[u8]]) {
        let (engine, client) = (&mut self.engine, &mut self.clients[self.sender]);
        if engine.unpark(client.session.id).is_some() {
            engine.resume(client.session.id);
        }
        let name = table::find(args).map_or("", |command| command.name);
        self.has_plain_replies &= !name.ends_with("subscribe")
            && !["monitor", "client|reply", "client|tracking", "replconf"].contains(&name);
        let Connection { session, reply } = client;
        match execute(engine, session, reply, &NoHost, args) {
            (replies, Flow::Continue) if self.has_plain_replies => assert_eq!(replies.len(), 1),
            (_, Flow::Block(block)) => {
                engine.park(block, session, reply.protocol, Box::new(Patient));
            }
            (_, Flow::Close | Flow::Replicate(_)) => {
                engine.disconnect(session);
                *client = Connection::new(engine);
            }
            _ => {}
        }
    }
}

impl Connection {
    fn new(engine: &mut Engine) -> Self {
        let bell = super::RUNTIME.block_on(Bell::for_this_task());
        let session = engine.connect(Endpoints::default(), bell.into());
        Self { session: session.unwrap_or_default(), reply: Reply::default() }
    }
}

/// Leaves out code, changes of role, and what would lift the bounds above.
fn is_bounded(args: &[&[u8]]) -> bool {
    let has = |word: &str| args.iter().any(|arg| arg.eq_ignore_ascii_case(word.as_bytes()));
    match table::find(args).map_or("", |command| command.name) {
        "eval" | "eval_ro" if args.get(1) != Some(&SCRIPT.as_bytes()) => false,
        "script|load" | "function|load" | "function|restore" | "replicaof" | "slaveof" => false,
        _ => !has("pfselftest") && !has("proto-max-bulk-len"),
    }
}
