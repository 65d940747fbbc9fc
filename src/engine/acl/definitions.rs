//! Reads users from the config file's `user` lines or from the ACL file.
//!
//! These errors go to the server's log, so they point at a rule and never quote one: a mistyped
//! rule may be a password.

use super::selector::is_one_word;
use super::user::{RuleError, User, words};
use crate::config::{Config, directives_in};

pub const BAD_NAME: &str = "Usernames can't contain spaces or null characters";

/// Users with distinct names, `default` among them.
pub struct Definitions(pub(super) Vec<User>);

impl Definitions {
    pub fn of_config(config: &Config) -> Result<Self, String> {
        let mut users = Self(Vec::new());
        for (number, line) in (1..).zip(&config.security.users) {
            users.add(line, config).map_err(|why| format!("`user` directive {number}: {why}"))?;
        }
        Ok(users.with_default(config))
    }

    pub fn of_file(text: &[u8], config: &Config) -> Result<Self, String> {
        let mut users = Self(Vec::new());
        for (number, line) in directives_in(text) {
            match &words(line).collect::<Vec<_>>()[..] {
                [b"user", definition @ ..] => users.add(definition, config),
                _ => Err("a line must start with `user` and a plain space".into()),
            }
            .map_err(|why| format!("line {number}: {why}"))?;
        }
        Ok(users.with_default(config))
    }

    fn add(&mut self, definition: &[impl AsRef<[u8]>], config: &Config) -> Result<(), String> {
        let (name, rules) = definition.split_first().ok_or("the user's name is missing")?;
        let (name, channels) = (name.as_ref(), config.security.new_user_channels);
        if !is_name(name) {
            return Err(BAD_NAME.into());
        }
        if self.0.iter().any(|user| user.name == name) {
            return Err("this user is already defined".into());
        }
        self.0.push(User::new(name, channels).with(rules, channels).map_err(
            |error| match error {
                RuleError::Unmatched { .. } => "a selector's parenthesis is not closed".into(),
                RuleError::Invalid { number, reason, .. } => format!("rule {number}: {reason}"),
            },
        )?);
        Ok(())
    }

    fn with_default(mut self, config: &Config) -> Self {
        let password = config.requirepass.as_deref();
        match (self.0.iter_mut().find(|user| user.name == b"default"), password) {
            (None, _) => self.0.push(User::initial(password)),
            // ACL SAVE and CONFIG REWRITE write `nopass` unasked, which must not leave the server open.
            (Some(user), Some(_)) if user.takes_any_password => user.set_only_password(password),
            (Some(user), Some(password)) if user.is_enabled && !user.accepts(password) => {
                tracing::warn!(
                    "`requirepass` has no effect, since a `user default` line sets other passwords. Change them there"
                );
            }
            _ => {}
        }
        self
    }
}

pub fn is_name(text: &[u8]) -> bool {
    !text.is_empty() && is_one_word(text)
}
