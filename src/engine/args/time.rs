//! Deadlines and timeouts.

use std::time::Duration;

use crate::engine::Error;
use crate::resp::float::parse_f64;
use crate::resp::number::parse_i64;

/// How a command gives or reports a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    /// From an option such as `PXAT`.
    pub fn from_keyword(keyword: &str) -> Option<Self> {
        match keyword {
            "EX" => Some(Self::Seconds),
            "PX" => Some(Self::Millis),
            "EXAT" => Some(Self::UnixSeconds),
            "PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// Unix time in milliseconds, which may be negative; `None` on overflow.
    #[inline]
    pub fn deadline_ms(self, value: i64, now_ms: u64) -> Option<i64> {
        match self {
            Self::Seconds => value.checked_mul(1000)?.checked_add_unsigned(now_ms),
            Self::Millis => value.checked_add_unsigned(now_ms),
            Self::UnixSeconds => value.checked_mul(1000),
            Self::UnixMillis => Some(value),
        }
    }

    /// The deadline in milliseconds from this unit's origin, and the milliseconds in one unit.
    pub fn measure(self, deadline_ms: u64, now_ms: u64) -> (u64, u64) {
        match self {
            Self::Seconds => (deadline_ms.saturating_sub(now_ms), 1000),
            Self::Millis => (deadline_ms.saturating_sub(now_ms), 1),
            Self::UnixSeconds => (deadline_ms, 1000),
            Self::UnixMillis => (deadline_ms, 1),
        }
    }
}

pub fn invalid_expire_time(command: &str) -> Error {
    Error::formatted(format_args!("ERR invalid expire time in '{command}' command"))
}

/// When a new deadline replaces the current one. Having none counts as the latest deadline of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Unset,
    Set,
    Later,
    Earlier,
}

impl Condition {
    pub fn from_keyword(keyword: &str) -> Option<Self> {
        match keyword {
            "NX" => Some(Self::Unset),
            "XX" => Some(Self::Set),
            "GT" => Some(Self::Later),
            "LT" => Some(Self::Earlier),
            _ => None,
        }
    }

    pub fn holds(self, current_ms: Option<u64>, new_ms: u64) -> bool {
        match self {
            Self::Unset => current_ms.is_none(),
            Self::Set => current_ms.is_some(),
            Self::Later => current_ms.is_some_and(|current_ms| new_ms > current_ms),
            Self::Earlier => current_ms.is_none_or(|current_ms| new_ms < current_ms),
        }
    }
}

const OUT_OF_RANGE: Error = Error::new("ERR timeout is out of range");

/// The timeout of BLPOP and its kin; `None` means for ever.
pub fn timeout_seconds(arg: &[u8], now_ms: u64) -> Result<Option<Duration>, Error> {
    let seconds = parse_f64(arg).ok_or(Error::new("ERR timeout is not a float or out of range"))?;
    timeout((seconds * 1000.0).ceil() as i64, now_ms)
}

/// The timeout of XREAD's BLOCK; `None` means for ever.
pub fn timeout_ms(arg: &[u8], now_ms: u64) -> Result<Option<Duration>, Error> {
    timeout(
        parse_i64(arg).ok_or(Error::new("ERR timeout is not an integer or out of range"))?,
        now_ms,
    )
}

fn timeout(millis: i64, now_ms: u64) -> Result<Option<Duration>, Error> {
    let duration = Duration::from_millis(
        millis.try_into().map_err(|_| Error::new("ERR timeout is negative"))?,
    );
    millis.checked_add_unsigned(now_ms).ok_or(OUT_OF_RANGE)?;
    Ok((millis > 0).then_some(duration))
}
