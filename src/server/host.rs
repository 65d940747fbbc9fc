//! The server's answers to the engine's commands.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::lifecycle::StopRequest;
use super::{Server, logging, migrate, service};
use crate::config::{Config, ShutdownSave};
use crate::engine::{
    Answer, Deferred, Error, Host, Info, Migration, SaveKind, Section, Standing, Wait,
};
use crate::resp::Reply;

impl Host for Server {
    fn is_saving(&self, kind: SaveKind) -> bool {
        self.store.saving(kind)
    }

    fn save(&self, kind: SaveKind) -> Deferred {
        let saved = outcome_of(self.store.request_save(kind), "the snapshot was not saved");
        let server = self.shared();
        Box::pin(async move {
            let answer = saved.await?;
            let failure = server.store.rdb_copy_failure();
            failure.map_or(Ok(answer), |reason| Err(Error::formatted(format_args!("ERR {reason}"))))
        })
    }

    fn start_save(&self, kind: SaveKind, status: &'static str) -> Deferred {
        let started = self.store.start_save(kind);
        Box::pin(async move {
            let _ = started.await;
            Ok(Box::new(move |reply: &mut Reply| reply.status(status)) as Answer)
        })
    }

    fn last_save_ms(&self) -> u64 {
        self.store.last_save_ms()
    }

    fn reconfigure(&self, old: &Config, new: &Config, names_appendonly: bool) -> Option<Deferred> {
        self.config.write().clone_from(new);
        logging::set_level(new.loglevel);
        let unmet = "appendonly is on, but writes are refused until the snapshot that the log starts from is saved";
        self.store.reconfigure(old, new, names_appendonly).map(|saved| outcome_of(saved, unmet))
    }

    fn rewrite_config(&self, path: &Path) -> Deferred {
        let path = path.to_owned();
        self.with_settings_file(move |server| {
            let mut config = server.config.read().clone();
            server.store.with_engine(|engine| engine.acl.write_into(&mut config));
            let outcome = config.rewrite(&path);
            match &outcome {
                Ok(()) => tracing::info!("Rewrote {}", path.display()),
                Err(reason) => tracing::warn!("Cannot rewrite {}: {reason}", path.display()),
            }
            outcome.map_err(|reason| format!("Rewriting config file: {reason}"))
        })
    }

    fn shut_down(&self, save: ShutdownSave, force: bool) -> Deferred {
        if self.store.has_busy_script.load(Relaxed) {
            self.exit_during_script();
        }
        let (refusal, refused) = oneshot::channel();
        let _ = self.stop_requests.send(StopRequest { save, force, refusal: Some(refusal) });
        outcome_of(refused, "Errors trying to SHUTDOWN")
    }

    fn migrate(&self, migration: Migration) -> Deferred {
        let server = self.shared();
        Box::pin(async move { migrate::run(&server, migration).await })
    }

    fn load_users(&self, path: PathBuf) -> Deferred {
        self.load_acl_file(path)
    }

    fn save_users(&self, path: PathBuf) -> Deferred {
        self.save_acl_file(path)
    }

    fn follow(&self, config: &Config) -> bool {
        self.config.write().replicaof.clone_from(&config.replicaof);
        self.replication.retarget(config, true)
    }

    fn role(&self, reply: &mut Reply, repl_offset: u64) {
        self.reply_with_role(reply, repl_offset);
    }

    fn reply_to_wait(&self, wait: &Wait, reply: &mut Reply, at_once: bool) -> bool {
        let confirmed = self.confirmed(wait);
        (confirmed.is_enough || at_once).then(|| confirmed.reply(reply)).is_some()
    }

    fn drop_primary_link(&self) -> bool {
        self.replication.drop_link()
    }

    fn serve_beside_script(&self, engine: &mut crate::engine::Engine, has_ended: bool) {
        self.run_errands(engine, has_ended);
    }

    /// As in Redis, it may be a tenth of a second old: asking takes longer than the rest of INFO.
    fn resident_bytes(&self) -> usize {
        static SAMPLE: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
        let mut sample = SAMPLE.lock();
        sample.take_if(|(taken, _)| taken.elapsed() > Duration::from_millis(100));
        sample.get_or_insert_with(|| (Instant::now(), super::memory::resident_bytes())).1
    }

    fn describe(&self, info: &mut Info, standing: &Standing) {
        if let Some(mut fields) = info.section(Section::Server) {
            let uptime_seconds = self.started.elapsed().as_secs();
            fields.add("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
            fields.add("arch_bits", usize::BITS).add("process_id", std::process::id());
            fields.add("run_id", &self.run_id).add("tcp_port", standing.config.port);
            fields
                .add("uptime_in_seconds", uptime_seconds)
                .add("uptime_in_days", uptime_seconds / 86_400);
            let supervisor = if service::is_supervised(standing.config) { "systemd" } else { "no" };
            fields.add("process_supervised", supervisor);
            let file = standing.config.file.as_deref().map(Path::to_string_lossy);
            fields.add("config_file", file.as_deref().unwrap_or_default());
        }
        if let Some(mut fields) = info.section(Section::Memory) {
            fields.add("lazyfree_pending_objects", self.store.pending_garbage());
        }
        if let Some(mut fields) = info.section(Section::Stats) {
            // Each MIGRATE has a connection of its own.
            fields.add("migrate_cached_sockets", 0);
        }
        if let Some(mut fields) = info.section(Section::Cpu) {
            let [user_us, system_us] = cpu_us().unwrap_or_default();
            for (name, us) in [("used_cpu_sys", system_us), ("used_cpu_user", user_us)] {
                fields.add(name, format_args!("{}.{:06}", us / 1_000_000, us % 1_000_000));
            }
        }
        self.store.describe(info, standing);
        self.describe_replication(info, standing);
    }
}

impl Server {
    /// Reads or writes the config or ACL file, on a thread that may wait for the disk.
    pub(super) fn with_settings_file(
        &self,
        work: impl FnOnce(&Self) -> Result<(), String> + Send + 'static,
    ) -> Deferred {
        /// With the settings read under this lock, the last write has the newest.
        static TURN: Mutex<()> = Mutex::new(());
        let server = self.shared();
        let done = tokio::task::spawn_blocking(move || {
            let _turn = TURN.lock();
            work(&server)
        });
        Box::pin(async move {
            let outcome = done.await.unwrap_or_else(|error| Err(error.to_string()));
            outcome.map_err(|reason| Error::formatted(format_args!("ERR {reason}")))?;
            Ok(Box::new(Reply::ok) as Answer)
        })
    }
}

/// The time that the process has spent in user code, and in the kernel.
fn cpu_us() -> Option<[i64; 2]> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
    Some([usage.user_time(), usage.system_time()].map(|time| time.num_microseconds()))
}

/// If the server stops first, the client gets no reply.
fn outcome_of(result: oneshot::Receiver<Result<(), String>>, failure: &'static str) -> Deferred {
    Box::pin(async move {
        let Ok(result) = result.await else { return std::future::pending().await };
        result.map_err(|reason| Error::formatted(format_args!("ERR {failure}: {reason}")))?;
        Ok(Box::new(Reply::ok) as Answer)
    })
}
