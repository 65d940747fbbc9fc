//! Places in the replication stream.
//!
//! Two kinds of offset are in use. A *replication offset* is PSYNC's: it belongs to a history that
//! servers share, and a full sync replaces both. A plain *offset* counts all that one folder has
//! logged, local records included, and never goes back. Recovery and the reply gate use that.

use std::fmt;

use bincode::{Decode, Encode};

const MAX_ANCESTORS: usize = 32;

/// Names one unbroken order of writes. It is Redis's replication id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct HistoryId(pub [u8; 20]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Position {
    pub history: HistoryId,
    /// The bytes of the stream before it, counted through the history's ancestors too.
    pub repl_offset: u64,
}

/// A history, and where it branched off from each of its ancestors, newest first.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lineage {
    pub id: HistoryId,
    pub ancestors: Vec<Position>,
}

impl HistoryId {
    pub fn random() -> Self {
        Self(random_bytes())
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }
}

impl Lineage {
    pub fn root(id: HistoryId) -> Self {
        Self { id, ancestors: Vec::new() }
    }

    /// The history `id`, which starts at `repl_offset` of this one. Every start as a primary
    /// branches, since a crash may have cut off writes whose offsets will now be used again.
    pub fn branch(&self, id: HistoryId, repl_offset: u64) -> Self {
        let mut ancestors =
            [&[Position { history: self.id, repl_offset }][..], &self.ancestors].concat();
        // The oldest stays, so that two servers can always tell that they hold the same data.
        if ancestors.len() > MAX_ANCESTORS {
            ancestors.drain(MAX_ANCESTORS - 1..ancestors.len() - 1);
        }
        Self { id, ancestors }
    }

    /// The history that this one branched from, and where.
    pub fn parent(&self) -> Option<(Self, u64)> {
        let (parent, ancestors) = self.ancestors.split_first()?;
        Some((Self { id: parent.history, ancestors: ancestors.into() }, parent.repl_offset))
    }

    pub fn ids(&self) -> impl Iterator<Item = HistoryId> {
        [self.id].into_iter().chain(self.ancestors.iter().map(|ancestor| ancestor.history))
    }

    /// Whether a server at `position` holds a beginning of this history, which ends at `end`.
    pub fn continues(&self, position: Position, end: u64) -> bool {
        let mut ends =
            self.ancestors.iter().copied().chain([Position { history: self.id, repl_offset: end }]);
        ends.any(|end| end.history == position.history && position.repl_offset <= end.repl_offset)
    }

    pub fn is_related_to(&self, other: &Self) -> bool {
        self.ids().any(|id| other.ids().any(|other| other == id))
    }
}

impl fmt::Display for HistoryId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// In tests, the thread's `fastrand` seed decides them.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    if cfg!(test) {
        fastrand::fill(&mut bytes);
    } else {
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    }
    bytes
}

/// Where some data stands in the stream: all that is needed to go on from there.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StreamPlace {
    pub lineage: Lineage,
    pub repl_offset: u64,
    /// The database that the stream has selected.
    pub db: u32,
}

impl StreamPlace {
    /// The start of a history that no other server shares.
    pub fn unrelated() -> Self {
        Self { lineage: Lineage::root(HistoryId::random()), repl_offset: 0, db: 0 }
    }
}
