//! From a backup to a server that serves: `perdure restore`, or a copy of an RDB, and then a start.

use std::fs;
use std::time::Instant;

use crate::load::fill;
use crate::report::Figure;
use crate::report::Target::Lead;
use crate::report::Unit::Seconds;
use crate::support::Program;
use crate::support::tool::tool;
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const TIME: Figure =
    Figure::new("restore", "Restore of 10M keys until serving", Seconds, Lead(4.0));

pub const UNTIL_SERVING: Scenario = Scenario::new(&[TIME], until_serving);

fn until_serving(trial: &mut Trial) {
    let keys = trial.scaled(10_000_000);
    let (mut source, mut server) = (trial.launch(None).start(), trial.launch(None).prepare());
    let (is_ours, home) = (server.program() == Program::Perdure, server.home());
    fill(&source, data::STRING, keys);
    if is_ours {
        tool(&home, &format!("backup redis://127.0.0.1:{} repo", source.port())).exits(0);
    } else {
        source.client().ok("SAVE");
    }
    source.kill();
    machine::flush_disks();

    let start = Instant::now();
    if is_ours {
        tool(&home, "restore repo data").exits(0);
    } else {
        fs::copy(source.dir().join("dump.rdb"), server.dir().join("dump.rdb")).expect("an RDB");
    }
    let detail = format!("files in place at {}", Seconds.show(start.elapsed().as_secs_f64()));
    server.start();
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(server.client().ok("DBSIZE").integer(), i64::from(keys), "the restore lost keys");
    trial.record(&TIME, seconds, &detail);
}
