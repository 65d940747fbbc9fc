//! A user, and the rules that make one. Only the hashes of passwords are kept.

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::selector::{self, Denial, Selector};
use crate::config::Channels;
use crate::engine::{Args, Command};

const BAD_HASH: &str = "The password hash must be exactly 64 characters and contain only lowercase \
    hexadecimal characters";
const NO_SUCH_PASSWORD: &str = "The password you are trying to remove from the user does not exist";

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    pub is_enabled: bool,
    pub takes_any_password: bool,
    /// Only reported back: payloads are always checked.
    skips_sanitizing: bool,
    pub password_hashes: Vec<String>,
    /// The first holds the rules outside parentheses.
    pub selectors: Vec<Selector>,
    pub is_unrestricted: bool,
}

pub enum RuleError {
    Unmatched {
        rule: Vec<u8>,
    },
    /// `number` counts from 1. `rule` holds no password.
    Invalid {
        number: usize,
        rule: Vec<u8>,
        reason: &'static str,
    },
}

impl User {
    /// A user who can do nothing.
    pub fn new(name: &[u8], channels: Channels) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            takes_any_password: false,
            skips_sanitizing: false,
            password_hashes: Vec::new(),
            selectors: vec![Selector::new(channels)],
            is_unrestricted: false,
        }
    }

    /// The user `default`, as it is unless rules say otherwise.
    pub fn initial(password: Option<&[u8]>) -> Self {
        let user = Self::new(b"default", Channels::All).with(&["on", "~*", "+@all"], Channels::All);
        let mut user = user.ok().expect("these rules are valid");
        user.set_only_password(password);
        user
    }

    pub fn set_only_password(&mut self, password: Option<&[u8]>) {
        self.takes_any_password = password.is_none();
        self.password_hashes = password.map(hash).into_iter().collect();
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        let is_given = |known: &String| known.as_bytes().ct_eq(given.as_bytes()).into();
        self.is_enabled && (self.takes_any_password || self.password_hashes.iter().any(is_given))
    }

    #[inline]
    pub fn check<'a>(&self, command: &Command, args: Args<'a>) -> Result<(), Denial<'a>> {
        if self.is_unrestricted {
            return Ok(());
        }
        let mut nearest = Denial::Command;
        for selector in &self.selectors {
            let Err(denial) = selector.check(command, args) else { return Ok(()) };
            nearest = nearest.max(denial);
        }
        Err(nearest)
    }

    /// This user after `rules`. A selector in parentheses may span several of them.
    pub fn with(
        mut self,
        rules: &[impl AsRef<[u8]>],
        channels: Channels,
    ) -> Result<Self, RuleError> {
        let mut rules = (1..).zip(rules.iter().map(AsRef::as_ref));
        while let Some((number, first)) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let unmatched = || RuleError::Unmatched { rule: without_password(first) };
                rule.push(b' ');
                rule.extend(rules.next().ok_or_else(unmatched)?.1);
            }
            let invalid =
                |reason| RuleError::Invalid { number, rule: without_password(&rule), reason };
            self.apply(&rule, channels).map_err(invalid)?;
        }
        self.is_unrestricted = self.selectors.iter().any(Selector::allows_everything);
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], channels: Channels) -> Result<(), &'static str> {
        match &rule.to_ascii_lowercase()[..] {
            b"" => {}
            b"on" => self.is_enabled = true,
            b"off" => self.is_enabled = false,
            b"sanitize-payload" => self.skips_sanitizing = false,
            b"skip-sanitize-payload" => self.skips_sanitizing = true,
            b"nopass" => self.set_only_password(None),
            b"resetpass" => (self.takes_any_password, self.password_hashes) = (false, Vec::new()),
            b"clearselectors" => self.selectors.truncate(1),
            b"reset" => *self = Self::new(&self.name, channels),
            [b'>', ..] => self.add_password(hash(&rule[1..])),
            [b'#', ..] => self.add_password(parse_hash(&rule[1..])?),
            [b'<', ..] => self.remove_password(&hash(&rule[1..]))?,
            [b'!', ..] => self.remove_password(&parse_hash(&rule[1..])?)?,
            [b'(', .., b')'] => {
                let mut selector = Selector::new(channels);
                for rule in words(&rule[1..rule.len() - 1]) {
                    // In a saved file, it would end the selector early.
                    if rule.ends_with(b")") {
                        return Err(selector::SYNTAX);
                    }
                    selector.apply(rule)?;
                }
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: String) {
        self.takes_any_password = false;
        if !self.password_hashes.contains(&hash) {
            self.password_hashes.push(hash);
        }
    }

    fn remove_password(&mut self, hash: &str) -> Result<(), &'static str> {
        let at = self.password_hashes.iter().position(|it| it == hash).ok_or(NO_SUCH_PASSWORD)?;
        self.password_hashes.remove(at);
        Ok(())
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let sanitizing =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        let state = if self.is_enabled { "on" } else { "off" };
        [Some(state), self.takes_any_password.then_some("nopass"), Some(sanitizing)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The name, then the rules that make this user.
    pub fn definition(&self) -> Vec<Vec<u8>> {
        let mut all = vec![self.name.clone()];
        all.extend(self.flags().into_iter().map(Vec::from));
        all.extend(self.password_hashes.iter().map(|hash| format!("#{hash}").into_bytes()));
        all.extend(self.selectors[0].rules());
        let enclosed = |it: &Selector| [b"(", &it.rules().join(&b' ')[..], b")"].concat();
        all.extend(self.selectors[1..].iter().map(enclosed));
        all
    }

    /// As ACL LIST and the ACL file have it.
    pub fn line(&self) -> Vec<u8> {
        [b"user ", &self.definition().join(&b' ')[..]].concat()
    }
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn hash(password: &[u8]) -> String {
    hex::encode(digest(&SHA256, password))
}

fn parse_hash(text: &[u8]) -> Result<String, &'static str> {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let is_valid = text.len() == 64 && text.iter().all(is_digit);
    is_valid.then(|| String::from_utf8_lossy(text).into()).ok_or(BAD_HASH)
}

/// Cuts a rule where a password or its hash may start.
fn without_password(rule: &[u8]) -> Vec<u8> {
    match rule.iter().position(|byte| b"<>#!".contains(byte)) {
        Some(at) => [&rule[..=at], b"..."].concat(),
        None => rule.into(),
    }
}
