//! What INFO says of persistence, under Redis's names.

use super::Store;
use crate::engine::{Fields, Info, SaveKind, Section, Standing};
use crate::log::Room;

impl Store {
    pub fn saving(&self, kind: SaveKind) -> bool {
        self.saves.lock().is_pending(kind)
    }

    pub fn last_save_ms(&self) -> u64 {
        let copied_ms = self.rdb_copy.lock().as_ref().map(|copy| copy.time_ms);
        copied_ms.unwrap_or_else(|| self.saves.lock().last_ms)
    }

    pub fn describe(&self, info: &mut Info, standing: &Standing) {
        let Some(mut fields) = info.section(Section::Persistence) else { return };
        fields.flag("loading", !self.is_loaded()).flag("async_loading", false);
        if !self.is_loaded() {
            let (loaded, total) = self.startup.progress.bytes();
            fields.add("loading_total_bytes", total).add("loading_loaded_bytes", loaded);
            fields.add(
                "loading_loaded_perc",
                format_args!("{:.2}", loaded as f64 * 100.0 / total.max(1) as f64),
            );
        }
        let (last_save_ms, copy) = (self.last_save_ms(), self.rdb_copy.lock().clone());
        let copy_failure = copy.as_ref().and_then(|copy| copy.failure.as_ref());
        let saves = self.saves.lock();
        let saved_changes = copy.as_ref().map_or(saves.last.changes, |copy| copy.changes);
        let status = |ok: bool| if ok { "ok" } else { "err" };
        fields.add("rdb_changes_since_last_save", standing.changes - saved_changes);
        fields.add("rdb_last_save_time", last_save_ms / 1000);
        for (kind, [in_progress, last_status, last_time, current_time, count]) in [
            (
                SaveKind::Snapshot,
                [
                    "rdb_bgsave_in_progress",
                    "rdb_last_bgsave_status",
                    "rdb_last_bgsave_time_sec",
                    "rdb_current_bgsave_time_sec",
                    "rdb_saves",
                ],
            ),
            (
                SaveKind::Rewrite,
                [
                    "aof_rewrite_in_progress",
                    "aof_last_bgrewrite_status",
                    "aof_last_rewrite_time_sec",
                    "aof_current_rewrite_time_sec",
                    "aof_rewrites",
                ],
            ),
        ] {
            let (published, took) = saves.history[kind as usize];
            let running = saves.running.has(kind).then(|| saves.started.elapsed());
            let seconds =
                |time: Option<std::time::Duration>| time.map_or(-1, |time| time.as_secs() as i64);
            fields.flag(in_progress, saves.is_pending(kind)).add(count, published);
            let has_failed = saves.failure.as_ref().is_some_and(|failure| failure.kinds.has(kind))
                || (kind == SaveKind::Snapshot && copy_failure.is_some());
            fields.add(last_status, status(!has_failed));
            fields.add(last_time, seconds(took)).add(current_time, seconds(running));
        }
        if let Some(reason) = saves.failure.as_ref().map(|failure| &failure.reason).or(copy_failure)
        {
            fields.add("last_save_error", reason);
        }
        let is_waiting =
            saves.requested.has(SaveKind::Rewrite) && saves.running.has(SaveKind::Snapshot);
        fields
            .flag("aof_enabled", standing.config.appendonly)
            .flag("aof_rewrite_scheduled", is_waiting);
        let can_log = matches!(self.log.room(), Room::Plenty) && self.removal.lock().is_none();
        fields.add("aof_last_write_status", status(can_log));
        if standing.config.appendonly {
            fields.add("aof_current_size", saves.recovery_bytes(standing.journal.offset()));
            fields
                .add("aof_base_size", saves.last.file_bytes)
                .add("aof_buffer_length", self.log.backlog_bytes());
        }
        fields.add("snapshot_age_seconds", (self.clock)().saturating_sub(saves.last_ms) / 1000);
        self.describe_log(&mut fields, standing);
    }

    fn describe_log(&self, fields: &mut Fields, standing: &Standing) {
        let syncs = self.log.sync_times();
        fields.add("log_syncs", syncs.count).add("log_sync_total_usec", syncs.total.as_micros());
        fields.add("log_sync_last_usec", syncs.last.as_micros());
        fields.add("log_sync_max_usec", syncs.longest.as_micros());
        if let Some(synced) = self.log.synced().filter(|_| standing.journal.logging) {
            fields.add("log_durable_repl_offset", synced.repl_offset);
            fields
                .add("log_unsynced_bytes", standing.journal.offset().saturating_sub(synced.offset));
        }
    }
}
