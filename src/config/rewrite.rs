//! CONFIG REWRITE: makes the config file say what is in force.
//!
//! - Only the lines of settings that differ are touched. Included files never are.
//! - The new text is loaded before it is written, so a restart is known to accept it.
//! - The file is replaced atomically and durably, and keeps its owner and permissions.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use super::load::{self, ConfigError};
use super::setting::Setting;
use super::syntax::Syntax;
use super::{Config, table};
use crate::resp::words;

#[derive(Debug, thiserror::Error)]
pub enum RewriteError {
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error("an included file defines a user who has been changed or deleted; remove it there")]
    IncludedUser,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Config {
    pub fn rewrite(&self, path: &Path) -> Result<(), RewriteError> {
        let path = fs::canonicalize(path)?;
        let old = load::read_text(File::open(&path)?)?;
        let new = self.rewritten(&path, &old)?;
        if new != old {
            replace_file(&path, &new)?;
        }
        Ok(())
    }

    pub(crate) fn rewritten(&self, path: &Path, text: &[u8]) -> Result<Vec<u8>, RewriteError> {
        let mut file = Lines::new(text);
        for setting in self.differences(path, &file)? {
            let place = file.remove(setting).unwrap_or(file.lines.len());
            if setting.name != "replicaof" || self.replicaof.is_some() {
                file.insert(place, directive(setting, &setting.get(self)));
            }
        }
        // What still differs is set by an included file, which only a later line overrides.
        for setting in self.differences(path, &file)? {
            file.remove(setting);
            if setting.name == "save" {
                file.insert(file.lines.len(), directive(setting, b""));
            }
            file.insert(file.lines.len(), directive(setting, &setting.get(self)));
        }
        if Self::from_text(path, &file.lines.concat())?.security.users != self.security.users {
            file.replace_users(&self.security.users);
        }
        let text = file.lines.concat();
        if Self::from_text(path, &text)?.security.users != self.security.users {
            return Err(RewriteError::IncludedUser);
        }
        Ok(text)
    }

    fn differences(&self, path: &Path, file: &Lines) -> Result<Vec<&'static Setting>, ConfigError> {
        let loaded = Self::from_text(path, &file.lines.concat())?;
        let differs = |setting: &&Setting| setting.get(&loaded) != setting.get(self);
        Ok(table::SETTINGS.iter().filter(differs).collect())
    }
}

struct Lines {
    /// With their endings.
    lines: Vec<Vec<u8>>,
    ending: &'static [u8],
}

impl Lines {
    fn new(text: &[u8]) -> Self {
        let continues = |a: &u8, b: &u8| *a != b'\n' && (*a != b'\r' || *b == b'\n');
        let lines: Vec<_> = text.chunk_by(continues).map(<[u8]>::to_vec).collect();
        let is_crlf = lines.first().is_some_and(|line| line.ends_with(b"\r\n"));
        Self { lines, ending: if is_crlf { b"\r\n" } else { b"\n" } }
    }

    /// Removes the lines that give `setting`, and returns where the last one was.
    fn remove(&mut self, setting: &Setting) -> Option<usize> {
        let gives_it =
            |line: &Vec<u8>| table::find(&name_in(line)).is_some_and(|it| it.name == setting.name);
        let lines_after = self.lines.iter().rev().position(gives_it)?;
        self.lines.retain(|line| !gives_it(line));
        Some(self.lines.len() - lines_after)
    }

    fn replace_users(&mut self, users: &[Vec<Vec<u8>>]) {
        self.lines.retain(|line| !name_in(line).eq_ignore_ascii_case(b"user"));
        for definition in users {
            let values: String = definition.iter().map(|word| spell(word)).collect();
            self.insert(self.lines.len(), format!("user{values}").into());
        }
    }

    fn insert(&mut self, place: usize, mut line: Vec<u8>) {
        if let Some(before) = self.lines[..place].last_mut()
            && !matches!(before.last(), Some(b'\r' | b'\n'))
        {
            before.extend(self.ending);
        }
        line.extend(self.ending);
        self.lines.insert(place, line);
    }
}

/// The first word of a line, or nothing.
fn name_in(line: &[u8]) -> Vec<u8> {
    words::split(load::trim_line(line)).unwrap_or_default().into_iter().next().unwrap_or_default()
}

/// One value of a directive, after a space.
fn spell(word: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
    match !word.is_empty() && word.iter().all(is_plain) {
        true => format!(" {}", word.escape_ascii()),
        false => format!(" \"{}\"", word.escape_ascii()),
    }
}

fn directive(setting: &Setting, value: &[u8]) -> Vec<u8> {
    let values: String = match setting.syntax {
        Syntax::Words => value.split(|&byte| byte == b' ').map(spell).collect(),
        _ => spell(value),
    };
    [setting.name, &values].concat().into_bytes()
}

pub fn replace_file(path: &Path, text: &[u8]) -> io::Result<()> {
    let (old, folder) = (path.metadata()?, path.parent().unwrap_or(path));
    if !old.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    // Only root may give a file away, but a member may keep its group.
    let _ = fchown(&draft, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(&draft, None, Some(old.gid())));
    draft.as_file().set_permissions(old.permissions())?;
    draft.write_all(text)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// The file after CONFIG SET with `changes`, and CONFIG REWRITE.
    fn rewrite(text: &str, changes: &[&str], then: impl FnOnce(&mut Config)) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        let load = || Config::from_args(&[file.path().into()]).unwrap();
        let changes: Vec<_> = changes.iter().map(|text| text.as_bytes()).collect();
        let mut config = load().with_changes(&changes).unwrap();
        then(&mut config);
        config.rewrite(file.path()).unwrap();
        assert_eq!(load().matching(&[b"*"]), config.matching(&[b"*"]));
        assert_eq!(file.path().metadata().unwrap().mode() & 0o777, 0o640);
        fs::read_to_string(&file).unwrap()
    }

    #[test]
    fn only_the_lines_of_changed_settings_are_touched() {
        let old = "# it's\r\nsave 9 9\r\nSAVE 8 8\r\n\r\nproto-max-bulk-len 2mb\r\nhz 5";
        let new = "# it's\r\nsave 1 2\r\n\r\nproto-max-bulk-len 2mb\r\nhz 5\r\n\
                   masterauth \"a \\\"b\\n\"\r\n";
        assert_eq!(rewrite(old, &["save", "1 2", "masterauth", "a \"b\n"], |_| {}), new);
    }

    #[test]
    fn the_role_is_written() {
        let primary = crate::config::Address { host: "::1".into(), port: 7 };
        assert_eq!(rewrite("", &[], |it| it.replicaof = Some(primary)), "replicaof ::1 7\n");
        assert_eq!(rewrite("slaveof a 1\n#\n", &[], |it| it.replicaof = None), "#\n");
    }

    #[test]
    fn an_included_file_is_overridden_and_left_alone() {
        let included = tempfile::NamedTempFile::new().unwrap();
        fs::write(&included, "hz 1\nsave 1 1\nreplicaof a 1").unwrap();
        let include = format!("include {}\n", included.path().display());
        let new = rewrite(&format!("hz 2\n{include}"), &["hz", "3", "save", "4 4"], |config| {
            config.replicaof = None;
        });
        assert_eq!(new, include + "save \"\"\nsave 4 4\nreplicaof \"\"\nhz 3\n");
    }
}
