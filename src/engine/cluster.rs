//! Cluster mode: this server alone owns every slot, and refuses what a larger cluster would.

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;

use ring::digest::{SHA256, digest};

use super::args::{self, Keyword};
use super::{Args, Call, Command, Error, Outcome};
use crate::resp::number::parse_i64;

pub const SLOTS: u16 = 16_384;
const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");
static CRC: crc::Crc<u16> = crc::Crc::<u16>::new(&crc::CRC_16_XMODEM);

pub const COMMANDS: &[Command] = &[
    Command::control("asking", 1, accept),
    Command::control("readonly", 1, accept),
    Command::control("readwrite", 1, accept),
    Command::container(
        "cluster",
        &[
            Command::read("cluster|countkeysinslot", 3, countkeysinslot).keys(super::Keys::None),
            Command::read("cluster|getkeysinslot", 4, getkeysinslot).keys(super::Keys::None),
            Command::control("cluster|info", 2, info),
            Command::control("cluster|keyslot", 3, keyslot),
            Command::control("cluster|myid", 2, myid),
            Command::control("cluster|nodes", 2, nodes),
            Command::control("cluster|shards", 2, shards),
            Command::control("cluster|slots", 2, slots),
            Command::help("cluster|help"),
        ],
    ),
];

/// What is between the first `{` and the next `}`, unless that is nothing.
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

pub fn slot_of(key: &[u8]) -> u16 {
    CRC.checksum(hash_tag(key).unwrap_or(key)) % SLOTS
}

/// Whether every key that a pattern of SORT makes is in the slot of `key`.
pub fn shares_slot(pattern: &[u8], key: &[u8]) -> bool {
    let fixed = &pattern[..memchr::memchr(b'*', pattern).unwrap_or(pattern.len())];
    pattern == b"#" || (hash_tag(fixed).is_some() && slot_of(fixed) == slot_of(key))
}

/// Checks one request. `slot` is that of the keys before it, if they must share one.
pub fn check(command: &Command, args: Args, slot: &mut Option<u16>) -> Outcome {
    let mut is_same = true;
    command.shard_channels().unwrap_or(command.keys).visit(args, |key| {
        let own = slot_of(key);
        is_same = *slot.get_or_insert(own) == own;
        is_same
    });
    if is_same { check_database(command, args) } else { Err(CROSS_SLOT) }
}

/// A cluster has only database 0.
pub fn check_database(command: &Command, args: Args) -> Outcome {
    let is_other = |db: &[u8]| parse_i64(db).is_some_and(|db| db != 0);
    let names_other = |pair: Args| Keyword::new(pair[0]).as_str() == "DB" && is_other(pair[1]);
    let refused = match command.name {
        "select" if is_other(args[1]) => "SELECT",
        "copy" if args[3..].windows(2).any(names_other) => {
            return Err(Error::new("ERR DB index is out of range"));
        }
        "move" => "MOVE",
        "swapdb" => "SWAPDB",
        _ => return Ok(()),
    };
    Err(Error::formatted(format_args!("ERR {refused} is not allowed in cluster mode")))
}

fn require_cluster(call: &Call) -> Outcome {
    let refusal = Error::new("ERR This instance has cluster support disabled");
    call.config.cluster_enabled.then_some(()).ok_or(refusal)
}

/// With one node there is no redirection for these commands to affect.
fn accept(call: &mut Call, _: Args) -> Outcome {
    require_cluster(call)?;
    call.reply.ok();
    Ok(())
}

fn keyslot(call: &mut Call, args: Args) -> Outcome {
    require_cluster(call)?;
    call.reply.integer(slot_of(args[2]));
    Ok(())
}

/// Keys are not indexed by slot, so this walks them all.
fn visit_slot(call: &mut Call, slot: &[u8], mut visit: impl FnMut(&[u8])) -> Outcome {
    require_cluster(call)?;
    let slot = u16::try_from(args::integer(slot)?).ok().filter(|&slot| slot < SLOTS);
    let slot = slot.ok_or(Error::new("ERR Invalid slot"))?;
    call.db.scan(0, usize::MAX, |entry| {
        if slot_of(entry.key()) == slot {
            visit(entry.key());
        }
    });
    Ok(())
}

fn countkeysinslot(call: &mut Call, args: Args) -> Outcome {
    let mut count = 0usize;
    visit_slot(call, args[2], |_| count += 1)?;
    call.reply.integer(count);
    Ok(())
}

fn getkeysinslot(call: &mut Call, args: Args) -> Outcome {
    let most = args::at_least(args[3], 0, Error::new("ERR Invalid slot or number of keys"))?;
    let mut keys = Vec::new();
    visit_slot(call, args[2], |key| keys.extend((keys.len() < most).then(|| key.to_vec())))?;
    call.reply.bulks(keys);
    Ok(())
}

/// This server, as the asking client can reach it.
struct Node {
    id: String,
    host: String,
    port: u16,
}

impl Node {
    fn of(call: &Call) -> Result<Self, Error> {
        require_cluster(call)?;
        let config = &*call.config;
        let record = call.clients.get(call.session.id);
        let dialled = record.and_then(|it| it.endpoints.local.parse::<SocketAddr>().ok());
        let dialled = dialled.unwrap_or(([127, 0, 0, 1], config.port).into());
        let host = Some(config.cluster_announce_ip.clone()).filter(|it| !it.is_empty());
        let port = Some(config.cluster_announce_port).filter(|&it| it != 0);
        Ok(Self {
            // The same after a restart, without a file to keep it in.
            id: hex::encode(&digest(&SHA256, config.dir.as_os_str().as_bytes()).as_ref()[..20]),
            host: host.unwrap_or_else(|| dialled.ip().to_canonical().to_string()),
            port: port.unwrap_or(dialled.port()),
        })
    }
}

fn myid(call: &mut Call, _: Args) -> Outcome {
    let node = Node::of(call)?;
    call.reply.bulk(node.id);
    Ok(())
}

fn info(call: &mut Call, _: Args) -> Outcome {
    require_cluster(call)?;
    call.reply.verbatim(&format!(
        "cluster_state:ok\r\ncluster_slots_assigned:{SLOTS}\r\ncluster_slots_ok:{SLOTS}\r\n\
         cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:1\r\ncluster_size:1\r\n\
         cluster_current_epoch:0\r\ncluster_my_epoch:0\r\ncluster_stats_messages_sent:0\r\n\
         cluster_stats_messages_received:0\r\n"
    ));
    Ok(())
}

fn nodes(call: &mut Call, _: Args) -> Outcome {
    let (Node { id, host, port }, last) = (Node::of(call)?, SLOTS - 1);
    call.reply
        .verbatim(&format!("{id} {host}:{port}@0 myself,master - 0 0 0 connected 0-{last}\n"));
    Ok(())
}

fn slots(call: &mut Call, _: Args) -> Outcome {
    let (node, reply) = (Node::of(call)?, &mut *call.reply);
    reply.array(1);
    reply.array(3);
    [0, SLOTS - 1].into_iter().for_each(|slot| reply.integer(slot));
    reply.array(4);
    reply.bulk(node.host);
    reply.integer(node.port);
    reply.bulk(node.id);
    reply.map(0);
    Ok(())
}

fn shards(call: &mut Call, _: Args) -> Outcome {
    let (node, reply) = (Node::of(call)?, &mut *call.reply);
    reply.array(1);
    reply.map(2);
    reply.bulk("slots");
    reply.array(2);
    [0, SLOTS - 1].into_iter().for_each(|slot| reply.integer(slot));
    reply.bulk("nodes");
    reply.array(1);
    reply.map(7);
    let port_name = if node.port == call.config.tls.port { "tls-port" } else { "port" };
    ["id", &node.id, port_name].iter().for_each(|text| reply.bulk(text));
    reply.integer(node.port);
    ["ip", &node.host, "endpoint", &node.host, "role", "master", "replication-offset"]
        .iter()
        .for_each(|text| reply.bulk(text));
    reply.integer(call.journal.repl_offset());
    ["health", "online"].iter().for_each(|text| reply.bulk(text));
    Ok(())
}
