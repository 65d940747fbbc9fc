//! The handlers, by family. Each family lists its own rows of the command table.

mod bitmaps;
mod client;
mod connection;
mod debug;
mod dump;
mod functions;
mod geo;
mod hashes;
mod hyperloglog;
mod introspection;
mod keys;
mod lists;
mod memory;
mod migrate;
mod monitoring;
mod pubsub;
mod replication;
mod scripts;
mod server;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

pub use migrate::Migration;

use super::{Args, Command};
use crate::keyspace::Keyspace;

pub const FAMILIES: &[&[Command]] = &[
    super::acl::COMMANDS,
    super::cluster::COMMANDS,
    bitmaps::COMMANDS,
    client::COMMANDS,
    connection::COMMANDS,
    functions::COMMANDS,
    debug::COMMANDS,
    dump::COMMANDS,
    geo::COMMANDS,
    hashes::COMMANDS,
    hyperloglog::COMMANDS,
    introspection::COMMANDS,
    keys::COMMANDS,
    lists::COMMANDS,
    memory::COMMANDS,
    migrate::COMMANDS,
    monitoring::COMMANDS,
    pubsub::COMMANDS,
    replication::COMMANDS,
    scripts::COMMANDS,
    server::COMMANDS,
    sets::COMMANDS,
    sort::COMMANDS,
    sorted_sets::COMMANDS,
    streams::COMMANDS,
    strings::COMMANDS,
    transactions::COMMANDS,
];

/// Visits each group of `N` arguments, the first of which is a key. A batch loads ahead only so
/// many keys, so a command that names more than its share loads its own.
#[inline]
fn for_each_key<'a, const N: usize>(
    db: &mut Keyspace,
    args: Args<'a>,
    mut visit: impl FnMut(&mut Keyspace, [&'a [u8]; N]),
) {
    const SHARE_OF_BATCH: usize = 4;
    const KEYS_AT_ONCE: usize = 32;
    for groups in args.as_chunks::<N>().0.chunks(KEYS_AT_ONCE) {
        if groups.len() > SHARE_OF_BATCH {
            db.prefetch(groups.iter().map(|group| group[0]));
        }
        groups.iter().for_each(|&group| visit(db, group));
    }
}
