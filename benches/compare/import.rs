//! Starting on a folder that holds only an RDB, with every core open to the server.

use std::time::Instant;

use crate::load::fill;
use crate::report::Figure;
use crate::report::Target::Lead;
use crate::report::Unit::Seconds;
use crate::support::{Launch, Program};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const IMPORT: Figure = Figure::new("import", "Start from an RDB of 10M keys", Seconds, Lead(3.0));

pub const RDB: Scenario = Scenario::new(&[IMPORT], rdb);

fn rdb(trial: &mut Trial) {
    let keys = trial.scaled(10_000_000);
    let mut server = trial.launch(None).prepare();
    // The two peers refuse each other's files, so each loads its own and Perdure loads Redis's.
    let author = if server.program() == Program::Valkey { Program::Valkey } else { Program::Redis };
    let source = Launch::new(author).set("save", "").start();
    fill(&source, data::STRING, keys);
    source.client().ok("SAVE");
    std::fs::rename(source.dir().join("dump.rdb"), server.dir().join("dump.rdb")).expect("an RDB");
    drop(source);
    machine::flush_disks();

    let start = Instant::now();
    server.start();
    let serving = start.elapsed();
    let mut client = server.client();
    assert_eq!(client.ok("DBSIZE").integer(), i64::from(keys), "the import lost keys");
    client.ok("SET first write");
    let detail = format!("first write at {}", Seconds.show(start.elapsed().as_secs_f64()));
    trial.record(&IMPORT, serving.as_secs_f64(), &detail);
}
