//! Times every command and tool briefly beside the peers, to find the slow ones.

mod commands;
mod summary;
mod table;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use crate::failures::Failures;
use crate::support::{Launch, Program};
use crate::{PROGRAMS, machine};
use summary::Results;

#[derive(clap::Args)]
pub struct Options {
    /// Runs the cases whose names contain any of these, in any letter case.
    filters: Vec<String>,
    /// Runs only these servers.
    #[arg(long, value_delimiter = ',', value_parser = PROGRAMS.map(Program::name))]
    only: Vec<String>,
    /// The Perdure to measure.
    #[arg(long, default_value = env!("CARGO_BIN_EXE_perdure"))]
    server: PathBuf,
    /// Runs one of several slices of the groups, such as 2/5.
    #[arg(long, default_value = "1/1", value_parser = parse_slice)]
    slice: (usize, usize),
    /// Leaves out the cases without a pipeline.
    #[arg(long)]
    pipelined: bool,
    /// How long each server is timed on each case.
    #[arg(long, default_value_t = 50)]
    window_ms: u64,
    /// Compares the servers' processor time per request, for a machine that is busy.
    #[arg(long)]
    by_cpu: bool,
    /// Keeps the results in this file, and reports them together with those it has.
    #[arg(long)]
    results: Option<PathBuf>,
    /// Where to write the summary.
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/sweep.md"))]
    summary: PathBuf,
    /// Lists the cases.
    #[arg(long)]
    list: bool,
}

fn parse_slice(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    numbers.filter(|&(number, count)| (1..=count).contains(&number)).ok_or("write it as 2/5")
}

impl Options {
    fn programs(&self) -> impl Iterator<Item = Program> {
        crate::chosen_programs(&self.only)
    }

    /// Whether to run a case. With `--list` it prints the name instead.
    fn wants(&self, name: &str) -> bool {
        let matches = |filter: &String| name.to_lowercase().contains(&filter.to_lowercase());
        let is_wanted = self.filters.is_empty() || self.filters.iter().any(matches);
        if is_wanted && self.list {
            println!("{name}");
        }
        is_wanted && !self.list
    }

    fn is_in_slice(&self, group_index: usize) -> bool {
        group_index % self.slice.1 == self.slice.0 - 1
    }

    fn launch(&self, program: Program, appendfsync: Option<&str>) -> Launch {
        let launch = crate::trial::launch(program, appendfsync);
        if program == Program::Perdure { launch.binary(&self.server) } else { launch }
    }
}

pub fn run(options: &Options) -> ExitCode {
    let (start, table) = (Instant::now(), table::read());
    let server = options.launch(Program::Perdure, None).start();
    let missing = table.uncovered(server.client().ok("COMMAND LIST").items());
    drop(server);
    if !missing.is_empty() {
        eprintln!(
            "These commands have no case: {}. Add them to {}.",
            missing.join(" "),
            table::PATH
        );
        return ExitCode::FAILURE;
    }
    machine::allow_many_connections();
    let (mut results, mut failures) = (Results::open(options), Failures::default());
    for (index, group) in table.groups.iter().enumerate() {
        if options.is_in_slice(index) {
            failures.attempt(&group.title, |failures| {
                commands::measure(group, options, &mut results, failures)
            });
        }
    }
    for (index, input) in tools::INPUTS.iter().enumerate() {
        if options.is_in_slice(table.groups.len() + index) {
            failures.attempt(input.0, |_| tools::measure(input, options, &mut results));
        }
    }
    if !options.list {
        results.report();
        println!(
            "\n{:.0?} in all. The summary is in {}.",
            start.elapsed(),
            options.summary.display()
        );
    }
    failures.conclude()
}
