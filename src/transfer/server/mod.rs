//! A running Redis, Valkey or Perdure, or a whole cluster of them, as a source.
//!
//! - Only commands that read are sent, and none that keeps the server busy for long.
//! - It is no snapshot: each key is as it was when its turn came. A key that exists from the start
//!   of a read to its end is handed out exactly once, and no other key twice.

mod census;
mod cluster;
pub mod deadlines;
mod haul;
mod node;
mod pieces;
mod reader;

use std::fmt;
use std::path::Path;

pub use census::key_counts;
use cluster::Slots;
pub use node::ask_sizes;
pub use reader::KeyReader;
pub(super) use reader::libraries_of;

use super::client::ClientError;
use super::dialects::Dialects;
use super::{Link, ServerUrl, TransferError, info_field, now_ms};

#[derive(Clone)]
pub struct Server {
    /// As its user named it.
    pub url: ServerUrl,
    /// Where the keys are: `url` itself, unless it is one node of a cluster.
    pub primaries: Vec<ServerUrl>,
    pub is_cluster: bool,
    pub dialects: Dialects,
    slots: Slots,
    /// How far its clock is ahead of this machine's, at most.
    clock_lead_ms: i64,
    /// A primary and its replicas have the same.
    replication_id: Option<String>,
    run_id: Option<String>,
    /// Whether the keys are read from a replica whose link to its primary is down.
    is_cut_off: bool,
}

impl Server {
    /// Whether an argument is meant as a server. A repository's URL must be ruled out first.
    pub fn is_named_by(argument: &Path) -> bool {
        argument.to_string_lossy().contains("://")
    }

    /// Connects, and finds out what is there.
    pub fn discover(url: ServerUrl) -> Result<Self, TransferError> {
        let mut link = Link::connect(&url)?;
        let (asked_ms, info) = (now_ms().cast_signed(), link.info("default")?);
        let field = |name| info_field(&info, name);
        let refusal = |problem: &str| Err(TransferError::Refused(format!("{url} {problem}.")));
        if field("redis_mode").or(field("server_mode")) == Some("sentinel") {
            return refusal("is a Sentinel. Name the primary that it watches");
        }
        if field("loading") == Some("1") {
            return refusal("is still loading its data. Try again when it has");
        }
        let dialects = Dialects::announced_in(&info);
        let dialects =
            dialects.ok_or_else(|| link.failed(&ClientError::Protocol("INFO gives no version")))?;
        let clock_us = field("server_time_usec").and_then(|text| text.parse::<i64>().ok());
        let clock_lead_ms = clock_us.map_or(0, |it| it / 1000 - asked_ms);
        let replication_id = field("master_replid").or(field("run_id")).map(str::to_owned);
        let is_cluster = field("cluster_enabled") == Some("1");
        let (primaries, slots) = match is_cluster {
            true => cluster::ask(&mut link, &url)?,
            false => (vec![url.clone()], Slots::default()),
        };
        let run_id = field("run_id").map(str::to_owned);
        let is_cut_off = !is_cluster && field("master_link_status") == Some("down");
        Ok(Self {
            url,
            primaries,
            is_cluster,
            dialects,
            slots,
            clock_lead_ms,
            replication_id,
            run_id,
            is_cut_off,
        })
    }

    /// What is there by now. If the named node of a cluster is gone, another primary stands for it.
    pub fn rediscover(&self) -> Result<Self, TransferError> {
        Self::discover(self.url.clone()).or_else(|error| {
            let others = self.primaries.iter().filter(|it| it.to_string() != self.to_string());
            let mut found = others.filter_map(|url| Self::discover(url.clone()).ok());
            found.find(|it| it.is_cluster).ok_or(error)
        })
    }

    /// What its user should know, if its data may be out of date.
    pub fn staleness(&self) -> Option<String> {
        self.is_cut_off.then(|| {
            format!(
                "{self} is a replica whose link to its primary is down, so its data may be old \
                 or missing."
            )
        })
    }

    /// Whether they are one process, under whatever addresses.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.run_id.is_some() && self.run_id == other.run_id
    }

    /// The index in `primaries` of the one that holds a key of this name.
    #[inline]
    pub fn primary_of(&self, name: &[u8]) -> usize {
        if self.primaries.len() == 1 { 0 } else { self.slots.owner_of(name) }
    }

    /// A number that changes when a cluster's slots change hands.
    pub fn layout(&self) -> u64 {
        self.slots.checksum()
    }

    /// The time by its clock, which is the one that its keys expire by.
    pub fn now_ms(&self) -> u64 {
        now_ms().saturating_add_signed(self.clock_lead_ms)
    }

    /// Whether they are one server, or a write to one reaches the other.
    pub fn is_replicated_with(&self, other: &Self) -> bool {
        let is_same_history =
            self.replication_id.is_some() && self.replication_id == other.replication_id;
        is_same_history || self.to_string() == other.to_string()
    }

    pub fn reader(&self) -> Result<KeyReader<'_>, TransferError> {
        KeyReader::connect(self)
    }

    /// Fails if slots have changed hands, since their keys may then have been passed over.
    fn confirm_slots(&self) -> Result<(), TransferError> {
        if !self.is_cluster || Self::discover(self.url.clone())?.slots == self.slots {
            return Ok(());
        }
        Err(TransferError::Refused(format!("{self}: {}", cluster::SLOTS_MOVED)))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(out)
    }
}
