//! Which arguments hold passwords, so that SLOWLOG, MONITOR and the like never show them.

use super::args::Keyword;
use super::{Args, Command};

const REDACTED: &[u8] = b"(redacted)";

const SECRET_SETTINGS: [&str; 7] = [
    "requirepass",
    "masterauth",
    "primaryauth",
    "masteruser",
    "primaryuser",
    "tls-key-file-pass",
    "tls-client-key-file-pass",
];

impl Command {
    /// The arguments as others may see them. They need not be valid.
    pub fn redacted<'a>(&self, args: &[&'a [u8]]) -> Vec<&'a [u8]> {
        let shown = |(at, &arg)| if self.is_secret(args, at) { REDACTED } else { arg };
        args.iter().enumerate().map(shown).collect()
    }

    fn is_secret(&self, args: Args, at: usize) -> bool {
        let follows = |keyword: &str, distance: usize| {
            at > distance && Keyword::new(args[at - distance]).as_str() == keyword
        };
        match self.name {
            "auth" => at > 0,
            "acl|setuser" | "acl|getuser" | "acl|deluser" => at > 1,
            "hello" => follows("AUTH", 1) || follows("AUTH", 2),
            "migrate" => follows("AUTH", 1) || follows("AUTH2", 1) || follows("AUTH2", 2),
            "config|set" => {
                let is_named = |name: &str| name.as_bytes().eq_ignore_ascii_case(args[at - 1]);
                at > 2 && SECRET_SETTINGS.into_iter().any(is_named)
            }
            _ => false,
        }
    }
}
