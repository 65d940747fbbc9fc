//! `perdure serve`

use std::ffi::OsString;
use std::process::ExitCode;

use super::Outcome;
use crate::config::Config;
use crate::server;

/// Run the server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perdure serve
  perdure serve --port 6380 --dir /var/lib/perdure
  perdure serve redis.conf --appendfsync everysec --save \"\"")]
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

/// A panic may leave the data half changed. Stopping and recovering from the log is the safe way on.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
