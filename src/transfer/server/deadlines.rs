//! Asks for the exact deadlines of keys, also of a server that only tells the time left.

use crate::interop::Dialect;
use crate::transfer::client::{Client, ClientError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Gone,
    Until(Option<u64>),
}

impl Life {
    /// From the reply of `PEXPIRETIME`, `PTTL` or the like, which counts from `origin_ms`.
    pub fn of(reply: i64, origin_ms: u64) -> Self {
        match u64::try_from(reply) {
            Ok(ms) => Self::Until(Some(origin_ms.saturating_add(ms).clamp(1, i64::MAX as u64))),
            Err(_) if reply == -1 => Self::Until(None),
            Err(_) => Self::Gone,
        }
    }
}

/// Asks what can be asked ahead of `receive`.
pub fn queue(client: &mut Client, dialect: Dialect, names: &[&[u8]]) {
    if dialect != Dialect::Redis62 {
        names.iter().for_each(|name| client.queue(&[b"PEXPIRETIME", *name]));
    }
}

pub async fn receive(
    client: &mut Client,
    dialect: Dialect,
    names: &[&[u8]],
) -> Result<Vec<Life>, ClientError> {
    if dialect == Dialect::Redis62 {
        return ask_relative(client, names).await;
    }
    let mut lives = Vec::with_capacity(names.len());
    for _ in names {
        lives.push(Life::of(client.receive_integer().await?, 0));
    }
    Ok(lives)
}

/// A `PTTL` between two `TIME`s of the same millisecond is exact. The others are asked again.
async fn ask_relative(client: &mut Client, names: &[&[u8]]) -> Result<Vec<Life>, ClientError> {
    const KEYS_PER_TIME: usize = 32;
    const MAX_ROUNDS: usize = 200;
    let mut lives = vec![Life::Gone; names.len()];
    let mut unsure: Vec<_> = (0..names.len()).collect();
    for round in 0..MAX_ROUNDS {
        if unsure.is_empty() {
            return Ok(lives);
        }
        let asked = std::mem::take(&mut unsure);
        let groups = asked.chunks(if round == 0 { KEYS_PER_TIME } else { 1 });
        client.queue(&["TIME"]);
        for group in groups.clone() {
            group.iter().for_each(|&index| client.queue(&[b"PTTL", names[index]]));
            client.queue(&["TIME"]);
        }
        let mut before_ms = client.receive_time_ms().await?;
        for group in groups {
            for &index in group {
                lives[index] = Life::of(client.receive_integer().await?, before_ms);
            }
            let after_ms = client.receive_time_ms().await?;
            if std::mem::replace(&mut before_ms, after_ms) != after_ms {
                unsure
                    .extend(group.iter().filter(|&&it| matches!(lives[it], Life::Until(Some(_)))));
            }
        }
    }
    Err(ClientError::Protocol("it is too slow to tell an exact deadline"))
}
