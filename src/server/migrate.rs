//! MIGRATE, while other clients go on.
//!
//! - A key is deleted only if it has not changed since the copy that the target accepted was taken.
//!   One that has is sent again, or deleted from the target if it is gone.
//! - No value leaves before it is durable, and the reply waits until the deletions are.

use std::time::Duration;

use super::Server;
use crate::engine::{Answer, Engine, Error, Migration};
use crate::interop::{Dialect, Needs, dump};
use crate::keyspace::Keyspace;
use crate::resp::Reply;
use crate::transfer::client::{Client, ClientError, Credentials, Response};
use crate::transfer::dialects::Dialects;
use crate::value::Value;

const MAX_ROUNDS: usize = 5;
const PAUSE_CHECK: Duration = Duration::from_millis(10);

/// A key on its way.
struct Parcel {
    key: Vec<u8>,
    /// The target holds an earlier value, from an earlier round.
    was_sent: bool,
    version: Option<u64>,
    /// The value and its time to live, which is 0 for none. `None` if the key is gone.
    content: Option<(Value, u64)>,
}

/// Keeps count of the changes to keys for as long as it lives.
struct Watch<'a>(&'a Server, &'a Migration);

pub async fn run(server: &Server, migration: Migration) -> Result<Answer, Error> {
    let mut target = connect(server, &migration).await?;
    let dialect = dialect_of(server, &mut target).await?;
    let _watch = Watch::start(server, &migration);
    let mut keys: Vec<_> = migration.keys.iter().map(|key| (key.clone(), false)).collect();
    let mut failure = None;
    for _ in 0..MAX_ROUNDS {
        let parcels = pack(server, migration.source_db, keys).await;
        let accepted = send(&mut target, dialect, parcels, migration.replaces, &mut failure).await;
        keys = match migration.keeps_keys {
            true => Vec::new(),
            false => delete_unchanged(server, migration.source_db, accepted).await?,
        };
        // After a failure the connection may be out of step.
        if keys.is_empty() || failure.is_some() {
            return failure.map_or(Ok(Box::new(Reply::ok)), Err);
        }
    }
    Err(Error::joined(&[
        b"ERR the key '",
        &keys[0].0,
        b"' kept changing while it was being migrated. It is still here, and the target has an older value",
    ]))
}

async fn connect(server: &Server, migration: &Migration) -> Result<Client, Error> {
    let tls = server.certificates.for_migrate();
    let mut target =
        Client::connect(&migration.host, migration.port, migration.timeout, tls.as_ref()).await?;
    if let Some(password) = migration.password.clone() {
        target.authenticate(&Credentials { user: migration.user.clone(), password }).await?;
    }
    target.call(&["SELECT", &migration.target_db.to_string()]).await?;
    Ok(target)
}

/// A target that does not say what it is counts as the newest of the configured family.
async fn dialect_of(server: &Server, target: &mut Client) -> Result<Dialects, Error> {
    let announced = Dialects::ask(target).await?;
    Ok(announced.unwrap_or_else(|| Dialects::one(Dialect::newest(server.config.read().dialect))))
}

async fn pack(server: &Server, db: usize, keys: Vec<(Vec<u8>, bool)>) -> Vec<Parcel> {
    let (parcels, revealed) = server.store.with_engine(|engine| {
        let keyspace = &mut engine.keyspace;
        keyspace.select(db);
        let parcel = |(key, was_sent): (Vec<u8>, bool)| {
            let content = keyspace.lookup(&key).map(|entry| {
                let left_ms =
                    |deadline_ms: u64| deadline_ms.saturating_sub(keyspace.now_ms()).max(1);
                let live = entry.value().to_value().remove_expired(keyspace.now_ms(), usize::MAX).0;
                (live, entry.deadline_ms().map_or(0, left_ms))
            });
            Parcel { version: keyspace.interests.version(db, &key), key, was_sent, content }
        };
        let parcels = keys.into_iter().map(parcel).collect();
        keyspace.forget_due();
        (parcels, engine.journal.logged_end())
    });
    server.wait_until_acknowledged(revealed).await;
    parcels
}

/// Returns the parcels that the target took, and notes the first failure.
async fn send(
    target: &mut Client,
    dialect: Dialects,
    mut parcels: Vec<Parcel>,
    replaces: bool,
    failure: &mut Option<Error>,
) -> Vec<Parcel> {
    parcels.retain(|parcel| parcel.content.is_some() || parcel.was_sent);
    let encode_all = move || {
        let with_request = |parcel: Parcel| (parcel.request(dialect, replaces), parcel);
        parcels.into_iter().map(with_request).collect::<Vec<_>>()
    };
    let (mut sent, mut accepted) = (Vec::new(), Vec::new());
    for (request, parcel) in tokio::task::spawn_blocking(encode_all).await.unwrap_or_default() {
        match request {
            Ok(args) => {
                target.queue(&args);
                sent.push(parcel);
            }
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    for parcel in sent {
        match target.receive().await {
            Ok(Response::Status(_) | Response::Integer(_)) => accepted.push(parcel),
            Ok(Response::Error(text)) => {
                failure.get_or_insert(ClientError::Refused(text).into());
            }
            broken => {
                let error =
                    broken.err().unwrap_or(ClientError::Protocol("RESTORE has no such reply"));
                *failure = Some(error.into());
                break;
            }
        }
    }
    accepted
}

/// Returns the keys that have changed, which the target must be told of.
async fn delete_unchanged(
    server: &Server,
    db: usize,
    parcels: Vec<Parcel>,
) -> Result<Vec<(Vec<u8>, bool)>, Error> {
    let delete = |engine: &mut Engine| {
        let (unchanged, changed): (Vec<_>, _) =
            parcels.iter().partition(|parcel| parcel.is_current(&engine.keyspace, db));
        let deleted = engine.delete(db, &Vec::from_iter(unchanged.iter().map(|it| &it.key[..])));
        (changed, deleted, engine.journal.logged_end())
    };
    let (changed, deleted, end) = loop {
        server.wait_until(|store| !store.is_congested()).await;
        match server.store.with_engine(|engine| (!engine.pauses_writes()).then(|| delete(engine))) {
            Some(outcome) => break outcome,
            None => tokio::time::sleep(PAUSE_CHECK).await,
        }
    };
    server.wait_until_acknowledged(end).await;
    deleted.map(|()| changed.iter().map(|parcel| (parcel.key.clone(), true)).collect())
}

impl Parcel {
    fn request(&self, dialect: Dialects, replaces: bool) -> Result<Vec<Vec<u8>>, Error> {
        let Some((value, ttl_ms)) = &self.content else {
            return Ok(vec![b"DEL".into(), self.key.clone()]);
        };
        let dialect = dialect.for_value(value.as_ref());
        if let Some(dropped) = dialect.drops(Needs::of(value.as_ref())) {
            tracing::warn!("MIGRATE sends \"{}\" in part, as {dropped}", self.key.escape_ascii());
        }
        let mut payload = Vec::new();
        dump::write_for(&mut payload, value.as_ref(), dialect).map_err(|reason| {
            let reason = format!("' cannot be sent to that target: {reason}");
            Error::joined(&[b"ERR the key '", &self.key, reason.as_bytes()])
        })?;
        let mut args =
            vec![b"RESTORE".into(), self.key.clone(), ttl_ms.to_string().into(), payload];
        args.extend((replaces || self.was_sent).then(|| b"REPLACE".into()));
        Ok(args)
    }

    fn is_current(&self, keyspace: &Keyspace, db: usize) -> bool {
        keyspace.interests.version(db, &self.key) == self.version
    }
}

impl<'a> Watch<'a> {
    fn start(server: &'a Server, migration: &'a Migration) -> Self {
        server.store.with_engine(|engine| {
            for key in &migration.keys {
                engine.keyspace.interests.watch(migration.source_db, key);
            }
        });
        Self(server, migration)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let Self(server, Migration { keys, source_db, .. }) = self;
        server.store.with_engine(|engine| {
            keys.iter().for_each(|key| engine.keyspace.interests.unwatch(*source_db, key));
        });
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        Self::formatted(match error {
            ClientError::Refused(text) => format!("ERR Target instance replied with error: {text}"),
            _ => format!("IOERR error or timeout talking to target instance: {error}"),
        })
    }
}
