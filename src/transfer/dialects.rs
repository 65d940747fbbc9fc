//! Finds out what a running server can take.

use super::client::{Client, ClientError, Response};
use super::{Item, info_field};
use crate::interop::Dialect;
use crate::value::{Kind, ValueRef};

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
        Ok(Self::announced_in(&String::from_utf8_lossy(&info)))
    }

    #[inline]
    pub fn for_value(self, value: ValueRef<'_>) -> Dialect {
        if value.kind() == Kind::Stream { self.for_streams } else { self.general }
    }

    #[inline]
    pub fn for_item(self, item: Item<'_>) -> Dialect {
        if let Item::Key(key) = item { self.for_value(key.value) } else { self.general }
    }

    pub fn one(dialect: Dialect) -> Self {
        Self { general: dialect, for_streams: dialect }
    }

    /// From the text of `INFO`.
    pub fn announced_in(info: &str) -> Option<Self> {
        let version = |field: &str| -> Option<(u32, u32)> {
            let mut numbers = info_field(info, field)?.split('.');
            Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        };
        // Valkey gives a `redis_version` too.
        Some(match (version("valkey_version"), version("redis_version")?) {
            (Some((9, 0)), _) => Self { general: Dialect::Valkey9, for_streams: Dialect::Valkey8 },
            (Some((9.., _)), _) => Self::one(Dialect::Valkey9),
            (Some(_), _) => Self::one(Dialect::Valkey8),
            (_, (8, ..8)) => Self { general: Dialect::Redis8, for_streams: Dialect::Redis74 },
            (_, (8.., _)) => Self::one(Dialect::Redis8),
            (_, (7, 4..)) => Self::one(Dialect::Redis74),
            (_, (7, 2..)) => Self::one(Dialect::Redis72),
            (_, (7, _)) => Self::one(Dialect::Redis70),
            _ => Self::one(Dialect::Redis62),
        })
    }
}
