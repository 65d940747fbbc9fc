//! One row of the table of settings.

use super::Config;
use super::syntax::Syntax;

pub struct Setting {
    pub name: &'static str,
    /// The name that older versions of Redis use.
    pub alias: Option<&'static str>,
    pub syntax: Syntax,
    /// Whether CONFIG SET may change it.
    pub changeable: bool,
    pub storage: Storage,
    pub about: &'static str,
}

pub enum Storage {
    Field { get: fn(&Config) -> Vec<u8>, set: fn(&mut Config, Vec<u8>) -> Result<(), &'static str> },
    Ignored { default: &'static str },
}

impl Setting {
    pub const fn new(
        name: &'static str,
        syntax: Syntax,
        storage: Storage,
        about: &'static str,
    ) -> Self {
        Self { name, alias: None, syntax, changeable: true, storage, about }
    }

    pub const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub const fn at_start_only(self) -> Self {
        Self { changeable: false, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.alias)
    }

    /// The values that it takes, if they can be listed.
    pub fn choices(&self) -> &'static [&'static str] {
        match self.syntax {
            Syntax::Flag => &["yes", "no"],
            Syntax::Choice(names) => names,
            _ => &[],
        }
    }

    pub fn get(&self, config: &Config) -> Vec<u8> {
        match self.storage {
            Storage::Field { get, .. } => get(config),
            Storage::Ignored { default } => {
                config.ignored_values.get(self.name).cloned().unwrap_or_else(|| default.into())
            }
        }
    }

    pub fn set(&self, config: &mut Config, text: &[u8]) -> Result<(), String> {
        let text = self.syntax.normalize(text)?;
        config.appendonly_is_implied &= self.name != "appendonly";
        match self.storage {
            Storage::Field { set, .. } => set(config, text)?,
            Storage::Ignored { .. } => drop(config.ignored_values.insert(self.name, text)),
        }
        Ok(())
    }
}
