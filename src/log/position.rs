//! Places in the order of all writes.

use std::fmt;

use bincode::{Decode, Encode};

const MAX_ANCESTORS: usize = 32;

/// Names one unbroken order of writes. It is Redis's replication id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct HistoryId(pub [u8; 20]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Position {
    pub history: HistoryId,
    /// The bytes of effects before it, counted through the history's ancestors too.
    pub offset: u64,
}

/// A history, and where it branched off from each of its ancestors, newest first.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lineage {
    pub id: HistoryId,
    pub ancestors: Vec<Position>,
}

impl Lineage {
    /// Starts a history at `offset` of `parent`. Every start does, since a crash may have cut off
    /// writes whose offsets will now be used again.
    pub fn branch(parent: Option<&Self>, offset: u64) -> Self {
        let ancestors = parent.into_iter().flat_map(|parent| {
            [Position { history: parent.id, offset }]
                .into_iter()
                .chain(parent.ancestors.iter().copied())
        });
        Self { id: HistoryId(random_bytes()), ancestors: ancestors.take(MAX_ANCESTORS).collect() }
    }
}

impl fmt::Display for HistoryId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
