//! Reads the settings at start-up, as redis-server does: a file, standard input, then options.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::syntax::Syntax;
use super::{Config, Setting, advice, table};
use crate::resp::{glob, words};

/// Deeper than this, files can only be including each other.
const MAX_INCLUDE_DEPTH: usize = 16;
/// Stops a path such as `/dev/zero` from filling memory.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the config file {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    /// `line` holds no password.
    #[error("{place}: `{line}`: {reason}")]
    Directive { place: Place, line: String, reason: String },
    #[error("{} is data, not a config file. To serve it, give its folder with --dir", .0.display())]
    Data(PathBuf),
    #[error(
        "unexpected argument: give at most one config file, then options such as `--port 6380`, with two dashes"
    )]
    StrayArgument,
}

#[derive(Clone, Debug)]
pub enum Place {
    File { path: PathBuf, line_number: usize },
    CommandLine,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line_number } => {
                write!(out, "{}, line {line_number}", path.display())
            }
            Self::CommandLine => out.write_str("command line"),
        }
    }
}

impl Config {
    /// Reads `[redis.conf] [--directive value ...]`. A `-`, first or last, reads standard input.
    pub fn from_args(mut args: &[OsString]) -> Result<Self, ConfigError> {
        let mut loader = Loader::default();
        if let [file, rest @ ..] = args
            && !file.as_bytes().starts_with(b"-")
        {
            let path = Path::new(file);
            if path.is_dir() || path.extension().is_some_and(|it| it == "rdb" || it == "aof") {
                return Err(ConfigError::Data(path.into()));
            }
            loader.read_files(path)?;
            loader.config.file = std::path::absolute(file).ok();
            args = rest;
        }
        match args {
            [dash, rest @ ..] | [rest @ .., dash] if dash == "-" => {
                loader.read(Path::new("standard input"), Ok(io::stdin()))?;
                args = rest;
            }
            _ => {}
        }
        while !args.is_empty() {
            let line = take_option(&mut args)?;
            loader.apply(&line, Place::CommandLine)?;
        }
        Ok(loader.config)
    }

    /// The settings that the file at `path` would give if it held `text`.
    pub fn from_text(path: &Path, text: &[u8]) -> Result<Self, ConfigError> {
        let mut loader = Loader::default();
        loader.read(path, Ok(text))?;
        Ok(loader.config)
    }
}

/// Takes one `--directive` and its values, and writes them as a line of a file.
fn take_option(args: &mut &[OsString]) -> Result<Vec<u8>, ConfigError> {
    let option = args.split_off_first().and_then(|arg| arg.as_bytes().strip_prefix(b"--"));
    let mut line =
        option.filter(|name| !name.is_empty()).ok_or(ConfigError::StrayArgument)?.to_vec();
    let name_end = line.iter().position(|byte| b"= ".contains(byte));
    if let Some(sign) = name_end.filter(|&at| line[at] == b'=') {
        let value = line.split_off(sign);
        line.extend(quoted(&value[1..]));
    }
    let mut value_count = args.iter().take_while(|arg| !arg.as_bytes().starts_with(b"--")).count();
    if value_count == 0 && line.eq_ignore_ascii_case(b"save") {
        // Scripts lose the empty argument of `--save ""` to a second round of shell expansion.
        line.extend(b" \"\"");
    } else if value_count == 0 && !line.contains(&b' ') {
        // The first value may itself start with dashes, as a password can.
        value_count = args.len().min(1);
    }
    for value in args.split_off(..value_count).unwrap_or_default() {
        line.extend(quoted(value.as_bytes()));
    }
    Ok(line)
}

fn quoted(value: &[u8]) -> Vec<u8> {
    format!(" \"{}\"", value.escape_ascii()).into()
}

#[derive(Default)]
struct Loader {
    config: Config,
    /// The first `save` replaces the default points, and later ones add to it.
    has_seen_save: bool,
    include_depth: usize,
}

impl Loader {
    /// Reads the file, or in alphabetical order those that wildcards in its name match.
    fn read_files(&mut self, pattern: &Path) -> Result<(), ConfigError> {
        let paths = expand_wildcards(pattern)
            .map_err(|cause| ConfigError::Unreadable { path: pattern.into(), cause })?;
        paths.iter().try_for_each(|path| self.read(path, fs::File::open(path)))
    }

    fn read(&mut self, path: &Path, source: io::Result<impl Read>) -> Result<(), ConfigError> {
        let text = source
            .and_then(read_text)
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        directives_in(&text).try_for_each(|(line_number, line)| {
            self.apply(line, Place::File { path: path.into(), line_number })
        })
    }

    fn apply(&mut self, line: &[u8], place: Place) -> Result<(), ConfigError> {
        let refuse = |reason: String| ConfigError::Directive {
            place: place.clone(),
            line: without_secrets(line),
            reason,
        };
        let words = words::split(line).map_err(|error| refuse(error.to_string()))?;
        match words.as_slice() {
            [] => Ok(()),
            [name, values @ ..] if name.eq_ignore_ascii_case(b"include") => {
                let path = OsStr::from_bytes(single(values).map_err(refuse)?);
                if self.include_depth == MAX_INCLUDE_DEPTH {
                    return Err(refuse("the files include each other without end".into()));
                }
                self.include(Path::new(path)).map_err(|error| match error {
                    ConfigError::Unreadable { .. } => refuse(error.to_string()),
                    error => error,
                })
            }
            [name, values @ ..] => self.set(name, values).map_err(refuse),
        }
    }

    fn include(&mut self, path: &Path) -> Result<(), ConfigError> {
        self.include_depth += 1;
        // Redis enters `dir` on reading it, which moves the relative paths that follow.
        self.read_files(&self.config.dir.join(path))?;
        self.include_depth -= 1;
        Ok(())
    }

    fn set(&mut self, name: &[u8], values: &[Vec<u8>]) -> Result<(), String> {
        if let Some(outcome) = self.config.security.add(name, values) {
            return outcome;
        }
        let unknown = || format!("unknown or unsupported directive. {}", advice::for_unknown(name));
        let setting = table::find(name).ok_or_else(unknown)?;
        self.assign(setting, values).map_err(|reason| match advice::for_values(setting, values) {
            Some(advice) => format!("{reason}. {advice}"),
            None => reason,
        })
    }

    fn assign(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), String> {
        let mut text = match (setting.syntax, values) {
            (Syntax::Words, [quoted]) => {
                words::split(quoted).map_err(|error| error.to_string())?.join(&b' ')
            }
            (Syntax::Words, [_, ..]) => values.join(&b' '),
            _ => single(values)?.to_vec(),
        };
        if setting.name == "save" {
            if self.has_seen_save && !text.is_empty() && !self.config.save.is_empty() {
                text = [setting.get(&self.config), text].join(&b' ');
            }
            self.has_seen_save = true;
        }
        setting.set(&mut self.config, &text)
    }
}

fn single(values: &[Vec<u8>]) -> Result<&[u8], String> {
    match values {
        [value] => Ok(value),
        [] => Err("a value is missing".into()),
        _ => Err(format!("expected one value, found {}", values.len())),
    }
}

/// The lines that are neither empty nor comments, with their numbers. Any line ending will do.
pub fn directives_in(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = text.split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.trim_ascii_end().split(|&byte| byte == b'\r'));
    (1..).zip(lines.map(trim_line)).filter(|(_, line)| !matches!(line, [] | [b'#', ..]))
}

/// Files that were joined have a byte order mark in the middle.
pub(super) fn trim_line(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)?;
    if text.contains(&0) {
        return Err(io::Error::other("it is binary or UTF-16; save it as UTF-8"));
    }
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(text)
}

fn expand_wildcards(path: &Path) -> io::Result<Vec<PathBuf>> {
    let pattern = path.file_name().unwrap_or_default().as_bytes();
    if !pattern.iter().any(|byte| b"*?[".contains(byte)) {
        return Ok(vec![path.into()]);
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(path).with_file_name(""))? {
        let name = entry?.file_name();
        let is_hidden = name.as_bytes().starts_with(b".") && !pattern.starts_with(b".");
        if !is_hidden && glob::matches(pattern, name.as_bytes()) {
            paths.push(path.with_file_name(name));
        }
    }
    paths.sort();
    Ok(paths)
}

/// The line as an error may show it. The values of an unknown directive are hidden too, since it
/// may be a misspelled `requirepass`.
fn without_secrets(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let name_end = line.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    let (name, values) = line.split_at(name_end.unwrap_or(line.len()));
    let is_known = table::find(name.as_bytes()).is_some() || name.eq_ignore_ascii_case("include");
    let lowercase = line.to_ascii_lowercase();
    let may_be_secret = !is_known || lowercase.contains("pass") || lowercase.contains("auth");
    if may_be_secret && !values.is_empty() { format!("{name} ...") } else { line.into() }
}
