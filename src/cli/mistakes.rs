//! What the program says of a wrong command line.

use std::ffi::OsString;
use std::path::Path;

use clap::CommandFactory;
use clap::error::ErrorKind;

use super::Cli;

/// Prints help or the mistake, and exits as clap does.
pub fn exit_with(error: &clap::Error, args: &[OsString]) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    eprint!("{}", without_credentials(&error.to_string()));
    let is_stray =
        matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    if is_stray && args.get(1).is_some_and(|it| Cli::command().find_subcommand(it).is_none()) {
        eprintln!(
            "To run the server, start with `perdure serve`. It takes redis-server's arguments."
        );
    }
    std::process::exit(error.exit_code())
}

/// What to add to a tool's error if a disk is the cause.
pub fn advice_on_disk(error: &(dyn std::error::Error + 'static)) -> &'static str {
    use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref()).map(std::io::Error::kind) {
        Some(StorageFull | QuotaExceeded) => ". Free some space there, and run this again.",
        Some(ReadOnlyFilesystem) => ". Check that disk, or name another place.",
        _ => "",
    }
}

/// An error may quote an argument that was meant as a URL, but stood where none belongs.
pub fn without_credentials(text: &str) -> String {
    let hidden = text.split_inclusive(char::is_whitespace).map(|word| {
        let parts = word
            .split_once("://")
            .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
        match parts {
            // The forms that help and errors show, such as `[USER]:PASSWORD@`, stay.
            Some((scheme, (credentials, host))) if !is_form(credentials) => {
                format!("{scheme}://***@{host}")
            }
            _ => word.into(),
        }
    });
    hidden.collect()
}

fn is_form(credentials: &str) -> bool {
    credentials
        .split(['[', ']', ':'])
        .all(|it| ["", "USER", "PASSWORD", "KEY", "SECRET"].contains(&it))
}

/// For an argument that must be a file or folder. `instead` says what to do with a server.
pub fn refuse_server(path: &Path, instead: &str) -> Result<(), String> {
    let text = path.to_string_lossy();
    let is_address = text.rsplit_once(':').is_some_and(|(host, port)| {
        port.parse::<u16>().is_ok() && host.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-')
            || text.parse::<std::net::SocketAddr>().is_ok()
    });
    if (is_address || text.contains("://")) && !path.exists() {
        return Err(format!("{text} is not a file or folder. {instead}"));
    }
    Ok(())
}
