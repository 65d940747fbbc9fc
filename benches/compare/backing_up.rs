//! A first backup of a running server, until it is durable: `perdure backup` and `redis-cli --rdb`.

use std::process::{Command, Stdio};

use crate::load::fill;
use crate::report::Figure;
use crate::report::Target::{AtMost, Lead};
use crate::report::Unit::{Bytes, Seconds};
use crate::support::Program;
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const TIME: Figure = Figure::new("backup", "Backup of 10M keys", Seconds, Lead(3.0));
const MEMORY: Figure =
    Figure::new("backup-memory", "Peak memory of the backup tool", Bytes, AtMost(200e6));

pub const FIRST: Scenario = Scenario::new(&[TIME, MEMORY], first);

fn first(trial: &mut Trial) {
    // Or the peers would wait 5 seconds for more replicas.
    let server = trial.launch(None).set("repl-diskless-sync-delay", "0").start();
    fill(&server, data::STRING, trial.scaled(10_000_000));
    machine::flush_disks();

    let port = server.port().to_string();
    let (binary, args) = match server.program() {
        Program::Perdure => {
            (env!("CARGO_BIN_EXE_perdure").into(), format!("backup redis://127.0.0.1:{port} out"))
        }
        peer => (peer.binary("cli"), format!("-h 127.0.0.1 -p {port} --rdb out")),
    };
    let mut command = Command::new(binary);
    command
        .args(args.split(' '))
        .current_dir(server.home())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let (seconds, peak_bytes) = machine::measure_tool(&mut command);
    trial.record(&TIME, seconds, "");
    trial.record(&MEMORY, peak_bytes, "");
}
