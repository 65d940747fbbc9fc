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

use super::Command;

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
