//! Finds out what a running server can take.

use super::client::{Client, ClientError, Response};
use crate::interop::Dialect;

/// Releases before Redis 8.8 and Valkey 9.1 abort on some streams in their dialect's newest form.
#[derive(Clone, Copy)]
pub struct Dialects {
    pub general: Dialect,
    pub for_streams: Dialect,
}

impl Dialects {
    /// `None` if the server does not say what it is.
    pub async fn ask(server: &mut Client) -> Result<Option<Self>, ClientError> {
        server.queue(&["INFO", "server"]);
        let Response::Bulk(info) = server.receive().await? else { return Ok(None) };
        Ok(announced_dialect(&String::from_utf8_lossy(&info)))
    }

    pub fn one(dialect: Dialect) -> Self {
        Self { general: dialect, for_streams: dialect }
    }
}

fn announced_dialect(info: &str) -> Option<Dialects> {
    let version = |field: &str| -> Option<(u32, u32)> {
        let mut numbers = info.lines().find_map(|line| line.strip_prefix(field))?.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    };
    // Valkey gives a `redis_version` too.
    Some(match (version("valkey_version:"), version("redis_version:")?) {
        (Some((9, 0)), _) => Dialects { general: Dialect::Valkey9, for_streams: Dialect::Valkey8 },
        (Some((9.., _)), _) => Dialects::one(Dialect::Valkey9),
        (Some(_), _) => Dialects::one(Dialect::Valkey8),
        (_, (8, ..8)) => Dialects { general: Dialect::Redis8, for_streams: Dialect::Redis74 },
        (_, (8.., _)) => Dialects::one(Dialect::Redis8),
        (_, (7, 4..)) => Dialects::one(Dialect::Redis74),
        (_, (7, 2..)) => Dialects::one(Dialect::Redis72),
        (_, (7, _)) => Dialects::one(Dialect::Redis70),
        _ => Dialects::one(Dialect::Redis62),
    })
}
