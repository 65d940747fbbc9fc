//! MIGRATE's arguments. The host does the work, so that other clients go on meanwhile.

use std::time::Duration;

use crate::engine::args::{self, Options};
use crate::engine::command::InTransaction::Refused;
use crate::engine::{Args, Call, Command, Error, Flow, KeyIndexes, Keys, Outcome};

const DEFAULT_TIMEOUT_MS: u64 = 1000;

pub const COMMANDS: &[Command] =
    &[Command::delete("migrate", -6, migrate).keys(Keys::Found(find_keys)).in_transaction(Refused)];

#[derive(Default)]
pub struct Migration {
    pub host: String,
    pub port: u16,
    pub timeout: Duration,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub source_db: usize,
    pub target_db: i64,
    /// Each is named once.
    pub keys: Vec<Vec<u8>>,
    pub keeps_keys: bool,
    pub replaces: bool,
}

/// `MIGRATE host port key|"" db timeout [COPY] [REPLACE] [AUTH password | AUTH2 user password] [KEYS key ...]`
fn migrate(call: &mut Call, args: Args) -> Outcome {
    let (mut migration, mut keys) = (Migration::default(), &args[3..4]);
    let mut options = Options(&args[6..]);
    while let Some(keyword) = options.keyword() {
        match keyword.as_str() {
            "COPY" => migration.keeps_keys = true,
            "REPLACE" => migration.replaces = true,
            "AUTH" => migration.password = Some(options.value()?.into()),
            "AUTH2" => {
                migration.user = Some(options.value()?.into());
                migration.password = Some(options.value()?.into());
            }
            "KEYS" if args[3].is_empty() => keys = std::mem::take(&mut options.0),
            "KEYS" => {
                return Err(Error::new(
                    "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                ));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let timeout_ms = u64::try_from(args::integer(args[5])?).ok().filter(|&ms| ms > 0);
    migration.timeout = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
    (migration.source_db, migration.target_db) = (call.db.selected(), args::integer(args[4])?);
    migration.host = String::from_utf8_lossy(args[1]).into();
    migration.port = args::integer_in(args[2], 0..=u16::MAX.into())? as u16;
    let present = keys.iter().filter(|key| call.db.lookup(key).is_some());
    migration.keys = present.map(|key| key.to_vec()).collect();
    migration.keys.sort_unstable();
    migration.keys.dedup();
    if migration.keys.is_empty() {
        call.reply.status("NOKEY");
    } else {
        *call.flow = Flow::Await(call.host.migrate(migration));
    }
    Ok(())
}

fn find_keys(args: Args) -> KeyIndexes {
    let listed = args::after_keywords(args, 6, &["KEYS"], &[("AUTH", 1), ("AUTH2", 2)]).next();
    listed.map_or(3..4, |first| first..args.len()).collect()
}
