//! Counts durations in buckets an eighth of a doubling wide, so that adding one is an increment.

const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
/// About 18 minutes. Anything longer counts as this.
const MAX_NS: u64 = (1 << 40) - 1;
const BUCKETS: usize = bucket(MAX_NS) + 1;

pub struct Histogram([u64; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; BUCKETS])
    }
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, duration_ns: u64) {
        self.0[bucket(duration_ns.min(MAX_NS))] += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// An upper bound, at most an eighth too high.
    pub fn percentile_ns(&self, percentile: f64) -> u64 {
        let rank = ((self.count() as f64 * percentile / 100.0).ceil() as u64).max(1);
        self.running_counts().find(|&(_, count)| count >= rank).map_or(0, |(end_ns, _)| end_ns)
    }

    /// For powers of two of microseconds, how many took no longer. Those that add none are left out.
    pub fn by_doubling_us(&self) -> Vec<(u64, u64)> {
        let mut steps: Vec<(u64, u64)> = Vec::new();
        for (end_ns, count) in self.running_counts() {
            let limit_us = end_ns.div_ceil(1024).next_power_of_two();
            steps.pop_if(|last| last.0 == limit_us);
            steps.push((limit_us, count));
        }
        steps
    }

    /// The end of each bucket in use, and the count up to there.
    fn running_counts(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = self.0.iter().enumerate().filter(|(_, count)| **count > 0);
        used.scan(0, |total, (index, count)| {
            *total += count;
            let shift = (index / STEPS).saturating_sub(1);
            Some(((((index - shift * STEPS + 1) as u64) << shift) - 1, *total))
        })
    }
}

#[inline]
const fn bucket(duration_ns: u64) -> usize {
    let shift = (duration_ns | STEPS as u64).ilog2() - STEP_BITS;
    shift as usize * STEPS + (duration_ns >> shift) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_most_an_eighth_too_high() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut durations: Vec<_> =
            (0..1000).map(|_| random.u64(..MAX_NS) >> random.u32(..40)).collect();
        let mut histogram = Histogram::default();
        durations.iter().for_each(|&duration_ns| histogram.add(duration_ns));
        durations.sort_unstable();
        for percentile in 1..=100 {
            let exact = durations[percentile * 10 - 1];
            let estimate = histogram.percentile_ns(percentile as f64);
            assert!((exact..=exact + exact / 8).contains(&estimate), "{exact} as {estimate}");
        }
    }
}
