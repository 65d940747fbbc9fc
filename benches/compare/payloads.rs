//! DUMP and RESTORE under the conditions of the other throughput figures. Each server restores a
//! payload of its own making.

use crate::load::{Traffic, fill};
use crate::report::Figure;
use crate::throughput::{PIPELINE, WINDOW, measure, rate};
use crate::trial::{Scenario, Trial};
use crate::{data, machine};

const STRINGS: [Figure; 2] = [
    rate("dump-string", "DUMP of strings, pipeline 16", 2.0),
    rate("restore-string", "RESTORE of strings, pipeline 16", 2.0),
];
const HASHES: [Figure; 2] = [
    rate("dump-hash", "DUMP of small hashes, pipeline 16", 2.0),
    rate("restore-hash", "RESTORE of small hashes, pipeline 16", 2.0),
];

pub const OF_STRINGS: Scenario =
    Scenario::new(&STRINGS, |trial| run(trial, &STRINGS, data::STRING, "user:{id}"));
pub const OF_HASHES: Scenario =
    Scenario::new(&HASHES, |trial| run(trial, &HASHES, data::SMALL_HASH, "acct:{id}"));

fn run(trial: &mut Trial, figures: &[Figure; 2], load: &str, key: &str) {
    let keys = trial.scaled(1_000_000);
    machine::on_separate_cores(trial.launch(Some("always")), |server| {
        fill(server, load, keys);
        let mut client = server.client();
        let sample = client.ok("RANDOMKEY");
        let payload = hex::encode(client.call(&[b"DUMP", sample.bytes()]).bytes());
        let commands = [format!("DUMP {key}"), format!("RESTORE {key} 0 {{0x{payload}}} REPLACE")];
        for (figure, command) in figures.iter().zip(&commands) {
            measure(trial, server, figure, WINDOW, &[Traffic::random(&[command], keys, PIPELINE)]);
        }
    });
}
