//! Reads and changes the settings of a running server.

use super::Config;
use super::setting::Setting;
use super::table::{self, SETTINGS};
use crate::resp::glob;

impl Config {
    /// The reply to CONFIG GET: each name that a pattern matches, once, with its value.
    pub fn matching<'a>(&self, patterns: &[&'a [u8]]) -> Vec<(&'a str, Vec<u8>)> {
        let mut found: Vec<(&str, Vec<u8>)> = Vec::new();
        for pattern in patterns {
            let earlier = found.len();
            let mut add = |name: &'a str, setting: &Setting| {
                if !found[..earlier].iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                    found.push((name, setting.get(self)));
                }
            };
            // A name asked for in full is echoed in the client's letter case.
            if let (Some(setting), Ok(name)) = (table::find(pattern), str::from_utf8(pattern)) {
                add(name, setting);
                continue;
            }
            let pattern = pattern.to_ascii_lowercase();
            for setting in SETTINGS {
                let matches = |name: &&str| glob::matches(&pattern, name.as_bytes());
                setting.names().filter(matches).for_each(|name| add(name, setting));
            }
        }
        found
    }

    /// The settings after CONFIG SET with these names and values, or its error without `ERR `.
    pub fn with_changes(&self, pairs: &[&[u8]]) -> Result<Self, String> {
        let (pairs, []) = pairs.as_chunks() else { return Err("syntax error".into()) };
        let mut changes: Vec<(&Setting, &[u8], &[u8])> = Vec::new();
        for &[name, value] in pairs {
            let typed = String::from_utf8_lossy(name);
            let setting = table::find(name).ok_or_else(|| {
                format!("Unknown option or number of arguments for CONFIG SET - '{typed}'")
            })?;
            if !setting.changeable {
                return Err(failure(&typed, "can't set immutable config"));
            }
            if changes.iter().any(|(_, earlier, _)| earlier.eq_ignore_ascii_case(name)) {
                return Err(failure(&typed, "duplicate parameter"));
            }
            changes.push((setting, name, value));
        }
        let mut changed = self.clone();
        for (setting, name, value) in changes {
            let name = String::from_utf8_lossy(name);
            let refused = |reason: String| failure(&name.to_ascii_lowercase(), &reason);
            setting.set(&mut changed, value).map_err(refused)?;
        }
        Ok(changed)
    }

    /// The names of the settings that were given but have no effect.
    pub fn ignored(&self) -> Vec<&str> {
        self.ignored_values.keys().copied().collect()
    }
}

fn failure(name: &str, reason: &str) -> String {
    format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}")
}
