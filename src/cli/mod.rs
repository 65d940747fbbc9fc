//! The command line: arguments, output and exit codes.

mod backup;
mod check;
mod convert;
mod history;
mod inspect;
mod key;
mod past;
mod prune;
mod restore;
mod serve;
mod tool;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Redis-compatible server that never loses an acknowledged write.
#[derive(Parser)]
#[command(name = "perdure", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    Check(check::Check),
    Inspect(inspect::Inspect),
    Convert(convert::Convert),
    Backup(backup::Backup),
    History(history::History),
    Restore(restore::Restore),
    Prune(prune::Prune),
    Verify(verify::Verify),
}

/// Runs the `perdure` program with the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Inspect(inspect) => inspect.run(),
        Command::Convert(convert) => convert.run(),
        Command::Backup(backup) => backup.run(),
        Command::History(history) => history.run(),
        Command::Restore(restore) => restore.run(),
        Command::Prune(prune) => prune.run(),
        Command::Verify(verify) => verify.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("perdure: {error}");
        ExitCode::FAILURE
    })
}

type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;
