use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use clap::CommandFactory;

use super::*;
use crate::config::Config;
use crate::resp::words;

/// Parses each `perdure` command in a line of shell, and returns how many there were.
#[track_caller]
fn parse_commands_in(line: &str) -> usize {
    let commands = line.split(" | ").map(str::trim).filter(|it| it.starts_with("perdure "));
    let parse = |command: &str| {
        let words = words::split(command.as_bytes()).expect(command).into_iter();
        let words = words.take_while(|it| ![&b"#"[..], b">", b"&"].contains(&&it[..]));
        let args: Vec<_> = words.map(OsString::from_vec).collect();
        match Cli::try_parse_from(&args) {
            Err(error) if error.use_stderr() => panic!("{command}: {error}"),
            Ok(Cli { command: Command::Serve(_) }) => {
                let is_file = |it: &&OsString| !it.to_string_lossy().starts_with("--");
                let options: Vec<_> = args[2..].iter().skip_while(is_file).cloned().collect();
                Config::from_args(&options).expect(command);
            }
            _ => {}
        }
    };
    commands.map(parse).count()
}

#[test]
fn every_subcommand_shows_examples_that_parse() {
    let program = Cli::command();
    for command in program.get_subcommands().chain([&program]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.split_once("Examples:\n").map_or("", |it| it.1).replace("\\\n", "");
        let count: usize = examples.lines().map(parse_commands_in).sum();
        assert!(count >= 2, "`{}` has {count} examples", command.get_name());
    }
}

#[test]
fn every_command_in_the_manual_parses() {
    let (root, mut count) = (Path::new(env!("CARGO_MANIFEST_DIR")), 0);
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = pages.filter(|it| it.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([root.join("README.md")]) {
        let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
        let code = text.split("```").skip(1).step_by(2).filter(|it| it.starts_with("sh\n"));
        // Those with variables are in runbooks, which other tests run.
        let lines = code.flat_map(str::lines).filter(|line| !line.contains('$'));
        count += lines.map(parse_commands_in).sum::<usize>();
    }
    assert!(count >= 8, "{count}");
}
