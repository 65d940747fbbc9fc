//! What a replica of another make understands.

use std::time::Duration;

use crate::engine::Greeting;
use crate::interop::Dialect;
use crate::resp::{Limits, Parser};
use crate::server::Server;
use crate::transfer::client::Client;
use crate::transfer::dialects::Dialects;

const ASK_TIMEOUT: Duration = Duration::from_secs(2);

/// The newest dialect that the replica may be sent; `None` for a Perdure or a tool.
pub async fn dialect_of(server: &Server, peer: &str, greeting: &Greeting) -> Option<Dialect> {
    match greeting.valkey_major {
        _ if greeting.is_perdure || greeting.port == 0 => return None,
        Some(9..) => return Some(Dialect::Valkey9),
        Some(_) => return Some(Dialect::Valkey8),
        None if greeting.is_redis_8 => return Some(Dialect::Redis8),
        None => {}
    }
    // Only the address that it came from is asked, and it is given no password.
    let ask = async {
        Dialects::ask(&mut Client::connect(peer, greeting.port, ASK_TIMEOUT, None).await.ok()?)
            .await
            .ok()?
    };
    if let Ok(Some(dialects)) = tokio::time::timeout(ASK_TIMEOUT, ask).await {
        return Some(dialects.general);
    }
    let assumed = server.config.read().old_replica_dialect.parse().unwrap_or(Dialect::Redis62);
    tracing::warn!(
        "Replica {peer}:{} does not say what it is, and is taken for {assumed}. If it is newer, set `old-replica-dialect`",
        greeting.port
    );
    Some(assumed)
}

/// The name of the first command that `dialect` lacks.
pub fn first_unknown(mut units: &[u8], dialect: Dialect) -> Option<String> {
    loop {
        units = units.trim_ascii_start();
        let batch = Parser::default()
            .parse(units, Limits::NONE, 256)
            .ok()
            .filter(|batch| !batch.is_empty())?;
        if let Some(request) = batch.iter().find(|request| !dialect.understands(request.args)) {
            return Some(request.args[0].to_ascii_uppercase().escape_ascii().to_string());
        }
        units = &units[batch.byte_len()..];
    }
}
