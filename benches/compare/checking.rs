//! Each server's own tool verifies an RDB.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::load::fill;
use crate::report::Figure;
use crate::report::Target::Lead;
use crate::report::Unit::{Bytes, Seconds};
use crate::support::{Launch, Program};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const CHECK: Figure = Figure::new("check-rdb", "Check of a 10M-key RDB", Seconds, Lead(3.0));

pub const RDB: Scenario = Scenario::new(&[CHECK], rdb);

fn rdb(trial: &mut Trial) {
    // Perdure checks the file that Redis writes.
    let program = trial.program();
    let author = if program == Program::Perdure { Program::Redis } else { program };
    let mut server = Launch::new(author).set("save", "").start();
    fill(&server, data::STRING, trial.scaled(10_000_000));
    server.client().ok("SAVE");
    server.kill();
    machine::flush_disks();

    let file = server.dir().join("dump.rdb");
    let mut check = match program {
        Program::Perdure => Command::new(env!("CARGO_BIN_EXE_perdure")),
        peer => Command::new(peer.binary("check-rdb")),
    };
    check.args((program == Program::Perdure).then_some("check")).arg(&file).stdout(Stdio::null());
    let start = Instant::now();
    assert!(check.status().expect("the checker runs").success(), "the check failed");
    let seconds = start.elapsed().as_secs_f64();
    trial.record(&CHECK, seconds, &Bytes.show(file.metadata().expect("an RDB").len() as f64));
}
