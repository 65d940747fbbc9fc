//! `perdure migrate` from one Perdure to another.

mod choosing;
mod connecting;
mod cutting_over;
mod deadlines;
mod protecting;
mod refusing;
mod resuming;
mod rights;

use crate::quick;
use crate::support::Server;

/// A source that keeps its stream for any run that goes on, and a target.
fn pair() -> (Server, Server) {
    (quick().set("repl-backlog-size", "100mb").start(), quick().start())
}

/// The names in one database, in order.
fn names(server: &Server, db: usize) -> Vec<String> {
    let replies = server.client().pipeline(&[&format!("SELECT {db}"), "KEYS *"]);
    let mut names: Vec<_> = replies[1].items().iter().map(|name| name.text()).collect();
    names.sort();
    names
}
