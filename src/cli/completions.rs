//! `perdure completions`

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Outcome};
use crate::config::{Setting, effective_settings};

/// Print a script that completes subcommands, options and settings in your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perdure completions bash > ~/.local/share/bash-completion/completions/perdure
  perdure completions zsh > ~/.zfunc/_perdure
  perdure completions fish > ~/.config/fish/completions/perdure.fish")]
pub struct Completions {
    /// The shell that will run the script
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        // The generator panics if its output is closed.
        let mut script = Vec::new();
        let mut command =
            Cli::command().mut_subcommand("serve", |it| it.args(effective_settings().map(option)));
        clap_complete::generate(self.shell, &mut command, "perdure", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// `serve` reads its settings itself, as redis-server does, so clap does not know of them.
fn option(setting: &Setting) -> Arg {
    let option = Arg::new(setting.name).long(setting.name).help(setting.about);
    match setting.choices() {
        [] => option,
        choices => option.value_parser(choices.to_vec()),
    }
}
