//! Foresees how many keys a log will leave, so that replay need not grow the tables step by step.
//!
//! A wrong guess costs some time, and for a while the slots of `MAX_GROWTH` times the keys there were.

use crate::keyspace::Keyspace;

/// Less growth than this is cheaper in steps than a rebuild is.
const MIN_GROWTH: f64 = 2.0;
const MAX_GROWTH: f64 = 8.0;

pub struct Forecast {
    /// About where the log ends.
    end_offset: u64,
    /// The offset and the number of keys at the last look.
    last: (u64, usize),
    reserved_keys: usize,
}

impl Forecast {
    pub fn new(keyspace: &Keyspace, offset: u64, end_offset: u64) -> Self {
        Self { end_offset, last: (offset, count_keys(keyspace)), reserved_keys: 0 }
    }

    /// Expects the log after `offset` to add keys at the rate of that since the last call.
    pub fn follow(&mut self, keyspace: &mut Keyspace, offset: u64) {
        let keys = count_keys(keyspace);
        let (last_offset, last_keys) = std::mem::replace(&mut self.last, (offset, keys));
        let keys_per_byte = keys.saturating_sub(last_keys) as f64
            / offset.saturating_sub(last_offset).max(1) as f64;
        let expected = keys as f64 + keys_per_byte * self.end_offset.saturating_sub(offset) as f64;
        let growth = expected / keys.max(1) as f64;
        if keys > self.reserved_keys && (MIN_GROWTH..=MAX_GROWTH).contains(&growth) {
            keyspace.reserve(growth);
            self.reserved_keys = expected as usize;
        }
    }

    /// Gives back the room for keys that did not come.
    pub fn finish(self, keyspace: &mut Keyspace) {
        if self.reserved_keys > 0 {
            keyspace.shrink_to_fit();
        }
    }
}

fn count_keys(keyspace: &Keyspace) -> usize {
    keyspace.totals().map(|totals| totals.keys).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Expiry, KeyHasher};
    use crate::value::Kind;

    #[test]
    fn room_is_reserved_ahead_and_given_back_if_the_keys_do_not_come() {
        let mut keyspace = Keyspace::new(1, KeyHasher::new(0));
        let mut forecast = Forecast::new(&keyspace, 0, 800);
        let keys: Vec<_> = (0..5000u32).map(u32::to_le_bytes).collect();
        keys.iter().for_each(|key| keyspace.set_packed(key, Kind::String, b"x", Expiry::At(7)));
        let grown_bytes = keyspace.used_bytes();
        forecast.follow(&mut keyspace, 100);
        assert!(keyspace.used_bytes() > 2 * grown_bytes);
        forecast.follow(&mut keyspace, 800);
        forecast.finish(&mut keyspace);
        assert!(keyspace.used_bytes() < grown_bytes * 3 / 2);
        assert!(keys.iter().all(|key| keyspace.peek(key).unwrap().deadline_ms() == Some(7)));
    }
}
