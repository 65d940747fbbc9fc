//! A first backup of a running server, until it is durable: `perdure backup` and `redis-cli --rdb`.

use std::process::{Command, Stdio};
use std::time::Instant;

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
    let mut server = trial.launch(None).prepare();
    let program = server.program();
    if program != Program::Perdure {
        // Or they would wait 5 seconds for more replicas.
        server.set("repl-diskless-sync-delay", "0");
    }
    server.start();
    fill(&server, data::STRING, trial.scaled(10_000_000));
    machine::flush_disks();

    let port = server.port().to_string();
    let (binary, args) = match program {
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
    let (start, mut seconds) = (Instant::now(), 0.0);
    let mut tool = command.spawn().expect("the tool runs");
    let peak_bytes = machine::peak_bytes_during(tool.id(), || {
        assert!(tool.wait().expect("it is our child").success(), "the backup failed");
        seconds = start.elapsed().as_secs_f64();
    });
    trial.record(&TIME, seconds, "");
    trial.record(&MEMORY, peak_bytes, "");
}
