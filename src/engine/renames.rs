//! `rename-command`. Only clients and scripts use the new names: a request gets its real name back
//! before it runs, so the log and replicas never depend on this setting.

use ahash::HashMap;

use super::{Args, Command, Engine, Error, table};

#[derive(Default)]
pub struct Renames {
    /// By lower-case name. `None` for a command's old name.
    changed: HashMap<Vec<u8>, Option<&'static Command>>,
}

impl Renames {
    /// `None` if there are none. A new name is a secret, so no error shows one.
    pub fn new(pairs: &[[Vec<u8>; 2]]) -> Result<Option<Self>, String> {
        let mut renames = Self::default();
        for [old, new] in pairs {
            let refusal = |why: &str| format!("rename-command {}: {why}", old.escape_ascii());
            let lowercase = String::from_utf8_lossy(old).to_ascii_lowercase();
            let command = renames.command(old);
            // A config may disable a command that only Redis has.
            if command.is_none()
                && (table::find(&[old]).is_some() || !super::catalogue::is_known(&lowercase))
            {
                return Err(refusal("there is no such command"));
            }
            renames.changed.insert(lowercase.into(), None);
            if renames.command(new).is_some() || table::find(&[new]).is_some() {
                return Err(refusal("the new name is that of a command"));
            }
            if !new.is_empty() {
                renames.changed.insert(new.to_ascii_lowercase(), command);
            }
        }
        Ok((!pairs.is_empty()).then_some(renames))
    }

    fn command(&self, name: &[u8]) -> Option<&'static Command> {
        self.changed
            .get(&name.to_ascii_lowercase())
            .copied()
            .unwrap_or_else(|| table::find(&[name]))
    }

    /// Like `table::find`, by the new names.
    pub(super) fn find(&self, args: Args) -> Option<&'static Command> {
        table::narrow(self.command(args.first()?)?, args)
    }
}

impl Engine {
    /// The command that a client or a script means by these arguments.
    #[inline]
    pub(super) fn find(&self, args: Args) -> Option<&'static Command> {
        self.renames.as_ref().map_or_else(|| table::find(args), |renames| renames.find(args))
    }

    /// The error for a request that names no command.
    #[cold]
    pub(super) fn unknown(&self, args: Args) -> Error {
        match &self.renames {
            Some(renames) => table::unknown_in(renames.command(args[0]), args),
            None => table::unknown(args),
        }
    }

    /// The arguments under the command's real name, if they came under another.
    #[inline]
    pub(super) fn with_real_name<'a>(
        &self,
        command: &Command,
        args: &[&'a [u8]],
    ) -> Option<Vec<&'a [u8]>> {
        self.renames.as_ref().and_then(|_| renamed_back(command, args))
    }
}

#[cold]
fn renamed_back<'a>(command: &Command, args: &[&'a [u8]]) -> Option<Vec<&'a [u8]>> {
    let real = command.name.split('|').next()?.as_bytes();
    (!real.eq_ignore_ascii_case(args[0])).then(|| [&[real], &args[1..]].concat())
}
