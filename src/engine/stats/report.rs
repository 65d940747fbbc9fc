//! The statistics as INFO shows them.

use super::Stats;
use crate::config::Monitoring;
use crate::engine::{Info, Section};

impl Stats {
    /// The most memory that was seen in use, counting `used_bytes`.
    pub(in crate::engine) fn peak_bytes(&mut self, used_bytes: usize) -> usize {
        self.note_memory(used_bytes);
        self.peak_bytes
    }

    pub(in crate::engine) fn describe(&self, info: &mut Info, settings: &Monitoring) {
        if let Some(mut fields) = info.section(Section::Stats) {
            fields.add("total_commands_processed", self.commands);
            fields.add("instantaneous_ops_per_sec", self.commands_per_second);
            fields.add("total_error_replies", self.error_replies);
            fields.add("engine_locked_usec", self.locked_ns / 1000);
        }
        if let Some(mut fields) = info.section(Section::Commandstats) {
            for stats in self.by_command() {
                let (calls, total_us) = (stats.calls, stats.total_ns / 1000);
                let mean_us = stats.total_ns as f64 / 1000.0 / calls.max(1) as f64;
                fields.add(
                    format_args!("cmdstat_{}", stats.name),
                    format_args!(
                        "calls={calls},usec={total_us},usec_per_call={mean_us:.2},\
                         rejected_calls={},failed_calls={}",
                        stats.rejected, stats.failed
                    ),
                );
            }
        }
        if let Some(mut fields) = info.section(Section::Errorstats) {
            for (code, count) in &self.by_error {
                fields.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
            }
        }
        if let Some(mut fields) = info.section(Section::Latencystats)
            && settings.tracks_latency
            && !settings.percentiles.is_empty()
        {
            for stats in self.by_command().filter(|stats| stats.durations.count() > 0) {
                let show = |&percentile: &f64| {
                    let duration_us = stats.durations.percentile_ns(percentile) as f64 / 1000.0;
                    format!("p{percentile}={duration_us:.3}")
                };
                let shown: Vec<_> = settings.percentiles.iter().map(show).collect();
                let name = format_args!("latency_percentiles_usec_{}", stats.name);
                fields.add(name, shown.join(","));
            }
        }
    }
}
