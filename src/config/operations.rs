//! The settings of the memory limit, of monitoring, and of running as a service.

use std::path::PathBuf;

use super::field::{Field, choice_field};
use super::syntax::Syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    /// 0 means no limit.
    pub max_bytes: usize,
    pub policy: Policy,
    pub samples: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    VolatileLrm,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    AllKeysLrm,
    NoEviction,
}

/// Which key a policy evicts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    LeastRecentlyUsed,
    LeastFrequentlyUsed,
    LeastRecentlyModified,
    SoonestToExpire,
    Random,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Monitoring {
    /// Negative turns the slow log off.
    pub slowlog_threshold_us: i64,
    pub slowlog_max_len: usize,
    pub slowlog_max_args: usize,
    pub slowlog_max_arg_bytes: usize,
    /// 0 turns the latency monitor off.
    pub latency_threshold_ms: u64,
    pub tracks_latency: bool,
    pub percentiles: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub daemonize: bool,
    pub supervised: Supervised,
    pub pidfile: Option<PathBuf>,
    pub logfile: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Supervised {
    #[default]
    No,
    Systemd,
    Auto,
}

choice_field!(Policy:
    "volatile-lru" => VolatileLru, "volatile-lfu" => VolatileLfu,
    "volatile-random" => VolatileRandom, "volatile-ttl" => VolatileTtl,
    "volatile-lrm" => VolatileLrm, "allkeys-lru" => AllKeysLru, "allkeys-lfu" => AllKeysLfu,
    "allkeys-random" => AllKeysRandom, "allkeys-lrm" => AllKeysLrm, "noeviction" => NoEviction
);
choice_field!(Supervised: "systemd" => Systemd, "auto" => Auto, "no" => No);

impl Policy {
    pub fn name(self) -> String {
        String::from_utf8_lossy(&self.to_text()).into()
    }

    #[inline]
    pub fn victim(self) -> Option<Victim> {
        Some(match self {
            Self::VolatileLru | Self::AllKeysLru => Victim::LeastRecentlyUsed,
            Self::VolatileLfu | Self::AllKeysLfu => Victim::LeastFrequentlyUsed,
            Self::VolatileLrm | Self::AllKeysLrm => Victim::LeastRecentlyModified,
            Self::VolatileRandom | Self::AllKeysRandom => Victim::Random,
            Self::VolatileTtl => Victim::SoonestToExpire,
            Self::NoEviction => return None,
        })
    }

    /// Whether keys without a deadline may be evicted.
    pub fn takes_any_key(self) -> bool {
        matches!(self, Self::AllKeysLru | Self::AllKeysLfu | Self::AllKeysLrm | Self::AllKeysRandom)
    }
}

impl Default for MemoryLimit {
    fn default() -> Self {
        Self {
            max_bytes: 0,
            policy: Policy::NoEviction,
            samples: 5,
            lfu_log_factor: 10,
            lfu_decay_minutes: 1,
        }
    }
}

impl Default for Monitoring {
    fn default() -> Self {
        Self {
            slowlog_threshold_us: 10_000,
            slowlog_max_len: 128,
            slowlog_max_args: 32,
            slowlog_max_arg_bytes: 128,
            latency_threshold_ms: 0,
            tracks_latency: true,
            percentiles: vec![50.0, 99.0, 99.9],
        }
    }
}

/// A file that need not be named. It is kept as typed, since it may be relative to `dir`.
impl Field for Option<PathBuf> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        Ok(PathBuf::from_text(text).ok())
    }

    fn to_text(&self) -> Vec<u8> {
        self.clone().unwrap_or_default().into_os_string().into_encoded_bytes()
    }
}

/// Percentiles.
impl Field for Vec<f64> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let percentile = |word: &str| match word.parse() {
            Ok(percentile @ 0.0..=100.0) => Ok(percentile),
            Ok(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            Err(_) => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        String::from_text(text)?.split_whitespace().map(percentile).collect()
    }

    fn to_text(&self) -> Vec<u8> {
        self.iter().map(f64::to_string).collect::<Vec<_>>().join(" ").into_bytes()
    }
}
