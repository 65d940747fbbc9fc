//! One run of `perdure backup`: goes on from where the repository ends, or takes a base.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::shipper::Shipper;
use super::take::{Plan, TIMEOUT, complete, handshake};
use super::{BackupError, Context, Event, Taken};
use crate::repository::{
    Base, Catalog, Chain, Namer, Origin, Repository, RepositoryError, note_damage, sequence_of,
};
use crate::transfer::client::{Client, ClientError};
use crate::transfer::psync::{Start, Units};
use crate::transfer::{Progress, ServerUrl, StopSignals, info_field, now_ms};

/// Redis starts the stream only at an acknowledgement after its snapshot, so they are frequent.
const TICK: Duration = Duration::from_millis(100);
const MAX_RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// Each try costs the source a snapshot.
const MAX_BASE_PAUSE: Duration = Duration::from_secs(60);
/// How long a run that is told to stop waits for the repository.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Options {
    pub follow: bool,
    /// Take a new base even if the log would do.
    pub full: bool,
}

struct Run {
    context: Arc<Context>,
    /// `None` while the repository has no base.
    shipper: Option<Shipper>,
    /// False if what the log would continue is damaged.
    can_continue: bool,
    wants_base: bool,
    /// The newest backup's server and its address, until the source has been compared with it.
    predecessor: Option<(Origin, String)>,
    /// The source has accepted us since the last failure.
    was_accepted: bool,
}

/// How far the source was when a run began, by the clock that times its log.
#[derive(Clone, Copy)]
struct Goal {
    repl_offset: u64,
    time_ms: u64,
}

/// With `follow`, it returns at SIGINT or SIGTERM. `listener` hears of events as they happen.
pub fn back_up(
    source: ServerUrl,
    repository: Repository,
    options: Options,
    progress: &Progress,
    listener: impl Fn(&Event) + Send + Sync + 'static,
) -> Result<Taken, BackupError> {
    let catalog = repository.catalog()?;
    let namer =
        Namer::after(catalog.objects.keys().filter_map(|it| sequence_of(it)).max().unwrap_or(0));
    let mut taken = Taken::default();
    (taken.source, taken.repository) = (source.to_string(), repository.to_string());
    let (taken, listener) = (taken.into(), Box::new(listener));
    let context = Arc::new(Context {
        repository,
        source,
        options,
        namer,
        progress: Progress::default(),
        taken,
        listener,
    });
    let mut run = Run::resume(context.clone(), catalog)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(BackupError::System)?;
    let outcome = runtime.block_on(async {
        let show_progress = async {
            loop {
                progress.loaded_bytes.store(context.progress.loaded_bytes.load(Relaxed), Relaxed);
                sleep(TICK).await;
            }
        };
        tokio::select! {
            outcome = async { if options.follow { run.until_stopped().await } else { run.once().await } } => outcome,
            never = show_progress => never,
        }
    });
    runtime.shutdown_background();
    outcome.map(|()| std::mem::take(&mut *context.taken.lock()))
}

impl Run {
    fn resume(context: Arc<Context>, mut catalog: Catalog) -> Result<Self, RepositoryError> {
        let (mut faults, mut shipper, mut db) = (std::mem::take(&mut catalog.faults), None, None);
        if let Some(chain) = catalog.newest_chain() {
            db = note_damage(db_at_end(&context.repository, &catalog, &chain), &mut faults)?
                .flatten();
            shipper = Some(Shipper::after(context.clone(), &chain, db.unwrap_or(0)));
            context.taken.lock().until_ms = Some(chain.last_ms());
        }
        faults.iter().for_each(|fault| context.warn(format_args!("{fault}. Run perdure check.")));
        let (can_continue, wants_base) = (db.is_some(), context.options.full);
        let address = catalog.newest_chain().map(|chain| chain.base.source.clone());
        let predecessor = catalog.origins().next().zip(address);
        Ok(Self { context, shipper, can_continue, wants_base, predecessor, was_accepted: false })
    }

    async fn once(&mut self) -> Result<(), BackupError> {
        let mut client = self.context.source.connect(TIMEOUT).await?;
        let goal = Goal::of(&mut client).await?;
        if self.synchronize(&mut client).await? {
            return Ok(());
        }
        self.stream(&mut client, Some(goal.repl_offset)).await?;
        drop(client);
        let shipper = self.shipper.as_mut().expect("the source goes on from it");
        shipper.flush(Some(goal.time_ms)).await?;
        if self.wants_base || shipper.has_outgrown_base() {
            let base =
                Plan::new(&self.context, shipper.newest(), None).take(self.context.clone()).await?;
            if shipper.position() != base.position() {
                let mut client = self.context.source.connect(TIMEOUT).await?;
                if self.synchronize(&mut client).await? {
                    return Ok(());
                }
                self.stream(&mut client, Some(base.place.repl_offset)).await?;
            }
            let shipper = self.shipper.as_mut().expect("the source goes on from it");
            shipper.flush(None).await?;
            shipper.note_base(&complete(self.context.clone(), base).await?);
            shipper.finish().await?;
        }
        Ok(())
    }

    async fn until_stopped(&mut self) -> Result<(), BackupError> {
        let mut signals = StopSignals::catch().map_err(BackupError::System)?;
        tokio::select! {
            error = self.follow() => return Err(error),
            () = signals.next() => {}
        }
        let Some(shipper) = &mut self.shipper else { return Ok(()) };
        Ok(timeout(GRACE, shipper.finish()).await.map_err(|_| BackupError::Unshipped)??)
    }

    /// Returns only if the source refuses us from the start, which waiting will not mend.
    async fn follow(&mut self) -> BackupError {
        let (mut pause, mut last_failure, mut has_worked) = (TICK, String::new(), false);
        loop {
            let Err(error) = self.follow_one_connection().await else { continue };
            if std::mem::take(&mut self.was_accepted) {
                (pause, last_failure, has_worked) = (TICK, String::new(), true);
            }
            let max_pause = match &error {
                BackupError::Source(ClientError::Refused(reply))
                    if !has_worked && is_final(reply) =>
                {
                    return error;
                }
                BackupError::Source(_) => MAX_RECONNECT_PAUSE,
                _ => MAX_BASE_PAUSE,
            };
            if std::mem::replace(&mut last_failure, error.to_string()) != last_failure {
                self.context.warn(format_args!("{error}. Trying again until it works."));
            }
            sleep(pause.min(max_pause)).await;
            pause = (pause * 2).min(max_pause);
        }
    }

    async fn follow_one_connection(&mut self) -> Result<(), BackupError> {
        if let Some(shipper) = &mut self.shipper {
            shipper.flush(None).await?;
        }
        let mut client = self.context.source.connect(TIMEOUT).await?;
        self.synchronize(&mut client).await?;
        self.stream(&mut client, None).await
    }

    /// Leaves `client` at the start of the stream. Returns whether that took a base.
    async fn synchronize(&mut self, client: &mut Client) -> Result<bool, BackupError> {
        let shipper = self.shipper.as_ref();
        let previous = shipper.map(Shipper::newest).unwrap_or_default();
        let plan = Plan::new(&self.context, previous, shipper.map(Shipper::gap));
        let offered = shipper.filter(|_| self.can_continue).map(Shipper::position);
        match handshake(client, offered).await? {
            Start::Continue(history) => {
                self.shipper.as_mut().expect("it was offered").continue_as(history);
                self.predecessor = None;
                Ok(false)
            }
            Start::Full(position) => {
                let base = plan.receive(self.context.clone(), client, position).await?;
                let base = &complete(self.context.clone(), base).await?;
                self.warn_if_unrelated(base);
                let chain = Chain { base, stretches: Vec::new(), broken_before: None };
                self.shipper = Some(Shipper::after(self.context.clone(), &chain, base.place.db));
                (self.can_continue, self.wants_base) = (true, false);
                Ok(true)
            }
        }
    }

    /// It is no error, since a rebuilt machine looks the same and must be backed up unattended.
    fn warn_if_unrelated(&mut self, base: &Base) {
        let Some((origin, address)) = self.predecessor.take() else { return };
        if !origin.is_related_to(&Origin::of(base)) {
            let source = &base.source;
            self.context.warn(format_args!(
                "the last backup here was of {address}, and {source} shares neither its address nor \
                 its history. A restore now gives the data of {source}. If that has not taken the \
                 other's place, give each its own repository. Until prune is given --drop-displaced, \
                 it keeps the last backup of {address} and all that follows."
            ));
        }
    }

    /// Ships the stream up to the offset `until`. Without one it goes on, and takes bases on the way.
    async fn stream(&mut self, client: &mut Client, until: Option<u64>) -> Result<(), BackupError> {
        let Self { context, shipper, wants_base, was_accepted, .. } = self;
        let shipper = shipper.as_mut().expect("the source goes on from it");
        let position = shipper.position();
        *was_accepted = true;
        context.tell(Event::Following {
            history: position.history.to_string(),
            offset: position.repl_offset,
        });
        let (mut units, mut bases) =
            (Units::default(), JoinSet::<Result<Base, BackupError>>::new());
        let (mut heard_at, mut next_base_at, mut ticks) =
            (Instant::now(), Instant::now(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while until.is_none_or(|until| shipper.position().repl_offset < until) {
            tokio::select! {
                received = units.receive(client.stream(), TIMEOUT), if shipper.has_room() => {
                    received?;
                    let received_ms = now_ms();
                    while let Some(chunk) = units.next(usize::MAX)? {
                        shipper.add(chunk.bytes, received_ms);
                    }
                    heard_at = Instant::now();
                }
                stored = shipper.stored(), if shipper.is_storing() => stored?,
                Some(base) = bases.join_next() => match base.expect("it does not panic") {
                    Ok(base) => {
                        shipper.note_base(&base);
                        *wants_base = false;
                    }
                    Err(error) => {
                        context.warn(format_args!("no new base was taken: {error}"));
                        next_base_at = Instant::now() + MAX_BASE_PAUSE;
                    }
                },
                _ = ticks.tick() => {
                    if !shipper.has_room() {
                        heard_at = Instant::now();
                    } else if heard_at.elapsed() > TIMEOUT {
                        return Err(ClientError::Timeout(TIMEOUT).into());
                    }
                    client.queue(&["REPLCONF", "ACK", "0"]);
                    client.flush().await?;
                }
            }
            shipper.ship_if_due();
            let needs_base = until.is_none() && (*wants_base || shipper.has_outgrown_base());
            if needs_base && bases.is_empty() && Instant::now() >= next_base_at {
                bases.spawn(take_base_beside(shipper, context.clone()));
            }
        }
        Ok(())
    }
}

fn take_base_beside(
    shipper: &Shipper,
    context: Arc<Context>,
) -> impl Future<Output = Result<Base, BackupError>> + use<> {
    let plan = Plan::new(&context, shipper.newest(), None);
    let mut stored_offset = shipper.stored_offset.subscribe();
    async move {
        let base = plan.take(context.clone()).await?;
        let reaches_base = |offset: &u64| *offset >= base.place.repl_offset;
        stored_offset.wait_for(reaches_base).await.map_err(|_| BackupError::Unshipped)?;
        complete(context, base).await
    }
}

/// The database that the stream has selected at the end of `chain`, if the log can go on there.
fn db_at_end(
    repository: &Repository,
    catalog: &Catalog,
    chain: &Chain,
) -> Result<Option<u32>, RepositoryError> {
    if let Some(name) = chain.base.part_names().find(|name| catalog.lacks(name)) {
        return Err(repository.missing(&name).into());
    }
    match (chain.broken_before, chain.stretches.last()) {
        (Some(log), _) => Err(repository.missing_before(log)),
        (_, Some(last)) if last.offsets.end != last.log.offsets.end => Ok(None),
        (_, Some(last)) => Ok(Some(repository.read_log(last.log)?.end_db)),
        (_, None) => Ok(Some(chain.base.place.db)),
    }
}

fn is_final(reply: &str) -> bool {
    ["NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "ERR AUTH", "ERR unknown"]
        .iter()
        .any(|code| reply.starts_with(code))
}

impl Goal {
    /// The time is read first, so every write before it lies before the offset.
    async fn of(client: &mut Client) -> Result<Self, ClientError> {
        let own_ms = now_ms();
        let server = client.info("server").await?;
        let is_perdure = info_field(&server, "perdure_version").is_some();
        let time_ms = if is_perdure { client.time_ms().await? } else { own_ms };
        let repl_offset = client.repl_offset().await?;
        Ok(Self { repl_offset, time_ms: time_ms.saturating_sub(1) })
    }
}
