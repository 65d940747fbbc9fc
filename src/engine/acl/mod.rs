//! Who may run what.
//!
//! - Every command of a client passes `Engine::authorize` just before it runs: when it arrives,
//!   again inside EXEC, each time it is retried after blocking, and when a script calls it.
//! - The log and a primary's stream do not, since their commands were allowed where they began.
//! - A change to a user holds at once for its connections. An id is never reused, so a deleted
//!   user's session can do nothing.

mod commands;
mod definitions;
mod log;
mod selector;
mod user;

use std::collections::BTreeMap;

use ahash::HashMap;
pub use commands::COMMANDS;
pub use definitions::Definitions;
use log::{Log, Reason, Refusal};
use selector::Denial;
use user::User;

use super::clients::{Clients, Record, Scope};
use super::{Args, Call, Command, Engine, Error, Outcome, Session, table};
use crate::config::Config;

const NO_AUTH: Error = Error::new("NOAUTH Authentication required.");

/// Where a command comes from, for ACL LOG and the text of a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Client,
    Transaction,
    Script,
}

/// The default is the user `default`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UserId(u64);

pub struct Acl {
    users: HashMap<UserId, User>,
    ids: BTreeMap<Vec<u8>, UserId>,
    last_id: u64,
    /// Until some user has been restricted or deleted, whoever is signed in may do anything.
    allows_everything: bool,
    pub(super) log: Log,
}

impl Default for Acl {
    fn default() -> Self {
        Self {
            users: HashMap::from_iter([(UserId::default(), User::initial(None))]),
            ids: [(b"default".into(), UserId::default())].into(),
            last_id: 0,
            allows_everything: true,
            log: Log::default(),
        }
    }
}

impl Acl {
    /// Empty for a deleted user.
    pub fn name_of(&self, id: UserId) -> &[u8] {
        self.users.get(&id).map_or(b"", |user| &user.name)
    }

    pub(super) fn id_of(&self, name: &[u8]) -> Option<UserId> {
        self.ids.get(name).copied()
    }

    /// Only asks: a refusal is not logged.
    pub(super) fn allows(&self, id: UserId, command: &Command, args: Args) -> bool {
        self.users.get(&id).is_some_and(|user| user.check(command, args).is_ok())
    }

    /// Whether a new client must authenticate.
    pub fn needs_password(&self) -> bool {
        let user = &self.users[&UserId::default()];
        !(user.is_enabled && user.takes_any_password)
    }

    /// The text of the ACL file.
    pub fn file_text(&self) -> Vec<u8> {
        self.sorted().flat_map(|user| [user.line(), b"\n".into()]).flatten().collect()
    }

    /// Makes `config` describe the users as they are now, for CONFIG REWRITE.
    pub fn write_into(&self, config: &mut Config) {
        let is_current = |given: Definitions| {
            let is_same =
                |user: &User| self.named(&user.name).is_some_and(|it| it.line() == user.line());
            given.0.len() == self.users.len() && given.0.iter().all(is_same)
        };
        let has_lines = !config.security.users.is_empty();
        if config.aclfile().is_none()
            && (has_lines || !Definitions::of_config(config).is_ok_and(is_current))
        {
            config.security.users = self.sorted().map(User::definition).collect();
        }
    }

    /// Follows a change of `requirepass`.
    pub(super) fn set_default_password(&mut self, config: &mut Config) {
        let user = self.users.get_mut(&UserId::default()).expect("it cannot be deleted");
        user.set_only_password(config.requirepass.as_deref());
        config.security.needs_password = self.needs_password();
    }

    fn named(&self, name: &[u8]) -> Option<&User> {
        self.users.get(self.ids.get(name)?)
    }

    fn sorted(&self) -> impl ExactSizeIterator<Item = &User> {
        self.ids.values().map(|id| &self.users[id])
    }

    fn put(&mut self, user: User) {
        let id = *self.ids.entry(user.name.clone()).or_insert_with(|| {
            self.last_id += 1;
            UserId(self.last_id)
        });
        self.allows_everything &= user.is_unrestricted;
        self.users.insert(id, user);
    }

    fn remove(&mut self, name: &[u8]) -> bool {
        let removed = self.ids.remove(name).and_then(|id| self.users.remove(&id)).is_some();
        self.allows_everything &= !removed;
        removed
    }

    /// The clients whose user is gone, or who listen to a channel that it may no longer use.
    fn outlaws(&self, clients: &Clients) -> Vec<u64> {
        let is_lawful = |record: &Record| {
            let Some(user) = self.named(&record.user) else { return false };
            Scope::ALL.into_iter().all(|scope| {
                record.subscribed(scope).iter().all(|name| {
                    user.selectors.iter().any(|it| it.allows_channel(name, scope == Scope::Pattern))
                })
            })
        };
        clients.iter().filter(|record| !is_lawful(record)).map(|record| record.id).collect()
    }
}

impl Denial<'_> {
    /// Only DRYRUN `names` the key or channel.
    fn explain(self, user: &[u8], command: &Command, names: bool) -> Vec<u8> {
        let (verb, object, kind) = match self {
            Self::Command => ("run", command.name.as_bytes(), "command"),
            Self::Key(key) => ("access", key, "key"),
            Self::Channel(channel) => ("access", channel, "channel"),
        };
        if !names && self != Self::Command {
            return format!("No permissions to access a {kind}").into();
        }
        let (lead, end) = (format!(" has no permissions to {verb} the '"), format!("' {kind}"));
        [b"User ", user, lead.as_bytes(), object, end.as_bytes()].concat()
    }
}

impl Engine {
    /// Checks that the session's user may run this. The number of arguments has been checked.
    #[inline]
    pub(super) fn authorize(
        &mut self,
        session: &Session,
        command: &'static Command,
        args: Args,
        context: Context,
    ) -> Outcome {
        if session.authenticated & self.acl.allows_everything {
            return Ok(());
        }
        self.check_user(session, command, args, context)
    }

    fn check_user(
        &mut self,
        session: &Session,
        command: &Command,
        args: Args,
        context: Context,
    ) -> Outcome {
        if !session.authenticated && !command.before_auth && self.acl.needs_password() {
            return Err(NO_AUTH);
        }
        let user = self.acl.users.get(&session.user).ok_or(NO_AUTH)?;
        let Err(denial) = user.check(command, args) else { return Ok(()) };
        let (reason, object) = match denial {
            Denial::Command => (Reason::Command, command.name.as_bytes()),
            Denial::Key(key) => (Reason::Key, key),
            Denial::Channel(channel) => (Reason::Channel, channel),
        };
        let text = denial.explain(&user.name, command, false);
        let is_queued = context == Context::Client && session.transaction.is_some();
        let logged = if is_queued { Context::Transaction } else { context };
        let refusal = Refusal::new(reason, logged, object, &user.name);
        let now_ms = self.keyspace.now_ms();
        self.acl.log.add(refusal, self.clients.get(session.id), now_ms, &self.config);
        Err(match context {
            Context::Client => Error::joined(&[b"NOPERM ", &text]),
            Context::Script => Error::joined(&[b"ERR ACL failure in script: ", &text]),
            Context::Transaction => refused_in_exec(reason),
        })
    }

    /// Replaces all users. Connections stay with those whose names remain.
    pub fn set_users(&mut self, Definitions(users): Definitions) {
        let is_kept = |name: &&Vec<u8>| users.iter().any(|user| user.name == **name);
        let gone: Vec<_> = self.acl.ids.keys().filter(|name| !is_kept(name)).cloned().collect();
        gone.iter().for_each(|name| _ = self.acl.remove(name));
        users.into_iter().for_each(|user| self.acl.put(user));
        self.config.security.needs_password = self.acl.needs_password();
        self.acl.outlaws(&self.clients).into_iter().for_each(|id| self.clients.close(id));
    }
}

fn refused_in_exec(reason: Reason) -> Error {
    let what = match reason {
        Reason::Key => "touch the specified keys",
        Reason::Channel => "access one of the channels used as arguments",
        Reason::Command | Reason::Auth => "execute the command or subcommand",
    };
    Error::formatted(format_args!(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC \
         call. This command is no longer allowed for the following reason: no permission to {what}"
    ))
}

impl Call<'_> {
    /// Signs the client in as `name`, or as `default` if there is none.
    pub(super) fn authenticate(&mut self, name: Option<&[u8]>, password: &[u8]) -> Outcome {
        if name.is_none() && self.acl.users[&UserId::default()].takes_any_password {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        let name = name.unwrap_or(b"default");
        if let Some(id) = self.acl.id_of(name).filter(|id| self.acl.users[id].accepts(password)) {
            (self.session.user, self.session.authenticated) = (id, true);
            self.show_user();
            return Ok(());
        }
        let is_queued = self.session.is_executing_transaction;
        let context = if is_queued { Context::Transaction } else { Context::Client };
        let refusal =
            Refusal::new(Reason::Auth, context, self.name.to_uppercase().as_bytes(), name);
        self.acl.log.add(refusal, self.clients.get(self.session.id), self.db.now_ms(), self.config);
        Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."))
    }

    /// Lets other clients see whose connection this is.
    pub(super) fn show_user(&mut self) {
        if let Some(record) = self.clients.get_mut(self.session.id) {
            record.user = self.acl.name_of(self.session.user).into();
        }
    }

    /// Whether this request may read keys that it does not name, as SORT's patterns do.
    pub(super) fn may_read_any_key(&self, args: Args) -> bool {
        let allows = |it: &selector::Selector| {
            it.reads_every_key() && table::find(args).is_some_and(|own| it.check(own, args).is_ok())
        };
        self.acl.users.get(&self.session.user).is_some_and(|it| it.selectors.iter().any(allows))
    }
}
