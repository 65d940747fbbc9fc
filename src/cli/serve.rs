//! `perdure serve`

use std::ffi::OsString;
use std::process::ExitCode;

use super::Outcome;
use crate::config::{Config, effective_settings};
use crate::server;

const COMMON_SETTINGS: [&str; 8] = [
    "bind",
    "port",
    "requirepass",
    "dir",
    "appendfsync",
    "replicaof",
    "maxmemory",
    "maxmemory-policy",
];

/// Run the server
#[derive(clap::Args)]
#[command(after_help = help())]
pub struct Serve {
    /// An optional config file, then any settings as --name value, as redis-server takes them
    #[arg(value_name = "SETTINGS", trailing_var_arg = true, allow_hyphen_values = true)]
    settings: Vec<OsString>,
}

impl Serve {
    pub fn run(self) -> Outcome {
        let config = Config::from_args(&self.settings)?;
        if let Some(outcome) = server::service::daemonize(&config)? {
            return Ok(outcome);
        }
        server::logging::start(&config)?;
        abort_on_panic();
        server::serve(config)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn help() -> String {
    let defaults = Config::default();
    let common = effective_settings().filter(|it| COMMON_SETTINGS.contains(&it.name));
    let rows = common.map(|setting| {
        let (name, about) = (setting.name, setting.about);
        let default = match &setting.get(&defaults)[..] {
            [] => String::new(),
            value => format!(" [default: {}]", value.escape_ascii()),
        };
        let choices = setting.choices().join("|");
        let value = if choices.is_empty() { "VALUE" } else { &choices };
        format!("  --{name} {value}\n        {about}{default}\n")
    });
    format!(
        "Common settings (docs/configuration.md has all):
{}
Examples:
  perdure serve --dir data
  perdure serve --port 6380 --dir cache --maxmemory 4gb --maxmemory-policy allkeys-lru
  perdure serve redis.conf --appendonly yes --appendfsync always",
        rows.collect::<String>()
    )
}

/// clap takes all that follows a first setting for more of them, and so would miss a last `--help`.
pub fn put_help_first(args: &mut Vec<OsString>) {
    if let [_, command, .., before, last] = &args[..]
        && command == "serve"
        && (last == "--help" || last == "-h")
        && !before.as_encoded_bytes().starts_with(b"--")
    {
        args.drain(2..args.len() - 1);
    }
}

/// A panic may leave the data half changed. Stopping and recovering from the log is the safe way on.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
