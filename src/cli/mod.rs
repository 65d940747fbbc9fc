//! The command line: arguments, output and exit codes.

mod backup;
mod check;
mod completions;
mod convert;
mod history;
mod inspect;
mod key;
mod migrate;
mod mistakes;
mod past;
mod prune;
mod restore;
mod serve;
#[cfg(test)]
mod tests;
mod tool;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Redis-compatible server that never loses an acknowledged write.
#[derive(Parser)]
#[command(name = "perdure", version)]
#[command(after_help = "`perdure COMMAND --help` has each command's options, and examples.

Examples:
  perdure serve --dir data
  perdure backup redis://localhost backups
  perdure restore backups past.rdb --at '10 minutes ago'")]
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
    Migrate(migrate::Migrate),
    Verify(verify::Verify),
    Completions(completions::Completions),
}

/// Runs the `perdure` program with the process's arguments.
pub fn main() -> ExitCode {
    let mut args: Vec<_> = std::env::args_os().collect();
    serve::put_help_first(&mut args);
    let cli = Cli::try_parse_from(&args).unwrap_or_else(|error| mistakes::exit_with(&error, &args));
    let outcome = match cli.command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Inspect(inspect) => inspect.run(),
        Command::Convert(convert) => convert.run(),
        Command::Backup(backup) => backup.run(),
        Command::History(history) => history.run(),
        Command::Restore(restore) => restore.run(),
        Command::Prune(prune) => prune.run(),
        Command::Migrate(migrate) => migrate.run(),
        Command::Verify(verify) => verify.run(),
        Command::Completions(completions) => completions.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("perdure: {}", mistakes::without_credentials(&error.to_string()));
        ExitCode::FAILURE
    })
}

type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;
