//! Measures Perdure beside Redis and Valkey. `docs/benchmarks.md` describes the method.

mod backing_up;
mod big_values;
mod checking;
mod data;
mod eviction;
mod failures;
mod import;
mod load;
mod machine;
mod memory;
mod migrating;
mod payloads;
mod persistence;
mod publishing;
mod replication;
mod replies;
mod report;
mod request;
mod restoring;
mod scripts;
#[path = "../../tests/support/mod.rs"]
mod support;
mod sweep;
mod throughput;
mod trial;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use failures::Failures;
use report::Report;
use support::Program;
use trial::{Scenario, Trial};

const PROGRAMS: [Program; 3] = [Program::Perdure, Program::Redis, Program::Valkey];

const SCENARIOS: &[Scenario] = &[
    throughput::STRINGS,
    throughput::SLOW_FSYNC,
    throughput::COLLECTIONS,
    scripts::SLIDING_WINDOW,
    publishing::FAN_OUT,
    eviction::SPEED,
    eviction::HIT_RATE,
    payloads::OF_STRINGS,
    payloads::OF_HASHES,
    persistence::STRINGS,
    persistence::MIXED,
    import::RDB,
    restoring::UNTIL_SERVING,
    memory::PER_ITEM,
    big_values::WRITES,
    checking::RDB,
    replication::SYNCS,
    replication::WRITES,
    backing_up::FIRST,
    migrating::COPIES,
];

/// Measures Perdure beside Redis and Valkey.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    mode: Option<Mode>,
    /// Figures to measure: each is a figure's name or, failing that, a part of several names.
    filters: Vec<String>,
    /// Runs only these servers.
    #[arg(long, value_delimiter = ',', value_parser = PROGRAMS.map(Program::name))]
    only: Vec<String>,
    /// Multiplies the amount of data.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Lists the figures.
    #[arg(long)]
    list: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(clap::Subcommand)]
enum Mode {
    /// Times every command and tool briefly, to find the slow ones.
    Sweep(sweep::Options),
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(Mode::Sweep(options)) = &options.mode {
        return sweep::run(options);
    }
    if options.list {
        for figure in SCENARIOS.iter().flat_map(|scenario| scenario.figures) {
            println!("{:24} {}", figure.name, figure.title);
        }
        return ExitCode::SUCCESS;
    }
    match select(&options.filters) {
        Ok(wanted) => run(&options, &wanted),
        Err(filter) => {
            eprintln!("No figure matches `{filter}`; --list shows their names.");
            ExitCode::FAILURE
        }
    }
}

/// The names of the figures to measure, or the filter that matches none.
fn select(filters: &[String]) -> Result<Vec<&'static str>, &str> {
    let names = SCENARIOS.iter().flat_map(|scenario| scenario.figures).map(|figure| figure.name);
    if filters.is_empty() {
        return Ok(names.collect());
    }
    let mut wanted = Vec::new();
    for filter in filters {
        let exact = names.clone().any(|name| name == filter);
        let matches = |name: &&str| if exact { name == filter } else { name.contains(filter) };
        if !names.clone().any(|name| matches(&name)) {
            return Err(filter);
        }
        wanted.extend(names.clone().filter(matches));
    }
    Ok(wanted)
}

/// Those that `--only` names, or all if it names none.
fn chosen_programs(only: &[String]) -> impl Iterator<Item = Program> {
    PROGRAMS.into_iter().filter(|it| only.is_empty() || only.iter().any(|name| name == it.name()))
}

fn run(options: &Options, wanted: &[&'static str]) -> ExitCode {
    let programs: Vec<_> = chosen_programs(&options.only).collect();
    // A missing peer should stop the run now, not minutes in.
    programs.iter().for_each(|program| drop(program.command()));

    let start = Instant::now();
    let (mut report, mut failures) = (Report::default(), Failures::default());
    for scenario in SCENARIOS {
        let figures: Vec<_> =
            scenario.figures.iter().filter(|it| wanted.contains(&it.name)).collect();
        if figures.is_empty() {
            continue;
        }
        for &program in &programs {
            machine::flush_disks();
            let names: Vec<_> = figures.iter().map(|figure| figure.name).collect();
            let name = format!("{} on {}", names.join(", "), program.name());
            let mut trial = Trial::new(program, options.scale, &figures, &mut report);
            if failures.attempt(&name, |_| (scenario.run)(&mut trial)).is_none() {
                figures.iter().for_each(|figure| report.fail(figure, program));
            }
        }
        let leads: Vec<_> = figures.iter().filter_map(|figure| report.finish(figure)).collect();
        if let Some((title, target)) = scenario.mean_lead
            && leads.len() == scenario.figures.len()
        {
            report.add_mean(title, &leads, target);
        }
    }
    println!("\nScale {}, {:.0?} in all.\n\n{}", options.scale, start.elapsed(), report.table());
    failures.conclude()
}
