//! Pauses the source's writes, drains its streams, and verifies the target.
//!
//! - Until the job has finished, the pause is a short lease that is renewed. So a killed tool holds
//!   up the source for seconds only.
//! - Nobody is told to switch unless the pause has held throughout, on servers that stayed primaries.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::claim::is_claimed_by;
use super::status::{Ending, Migrated, Phase};
use super::stream::Follower;
use super::{Existing, Job, verify};
use crate::transfer::{
    Link, Location, Progress, Server, ServerUrl, TransferError, info_field, now_ms,
};

const LEASE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_millis(250);

struct Pause<'a> {
    /// To each of the source's primaries.
    links: Vec<Link>,
    target: &'a ServerUrl,
    run: &'a str,
    renewed_at: Instant,
    /// Once set, the pause is no longer renewed.
    failure: Option<String>,
    /// The job is being finished, so an interruption comes too late.
    is_sealed: bool,
    /// Why the pause could not be lifted.
    lift_failure: Option<TransferError>,
}

impl Pause<'_> {
    fn extend(&mut self, length: Duration) -> Result<(), TransferError> {
        if self.failure.is_none() {
            self.failure = self.try_to_extend(length).err().map(|error| error.to_string());
        }
        self.failure.clone().map_or(Ok(()), |failure| Err(TransferError::Refused(failure)))
    }

    fn try_to_extend(&mut self, length: Duration) -> Result<(), TransferError> {
        let (start, ms) = (Instant::now(), length.as_millis().to_string());
        for link in &mut self.links {
            link.call(&["CLIENT", "PAUSE", &ms, "WRITE"])?;
            if info_field(&link.info("replication")?, "role") != Some("master") {
                return Err(TransferError::Refused(format!("{link} is no longer a primary")));
            }
        }
        match std::mem::replace(&mut self.renewed_at, start).elapsed() < LEASE {
            true => Ok(()),
            false => Err(TransferError::Refused("the pause ran out before it was renewed".into())),
        }
    }

    /// A run that has taken over may be relying on a pause of its own. The lease ends by itself.
    fn lift(&mut self) {
        self.failure.get_or_insert_with(|| "interrupted".into());
        let links = std::mem::take(&mut self.links);
        if !links.is_empty() && is_claimed_by(self.target, self.run) {
            for mut link in links {
                if let Err(error) = link.call(&["CLIENT", "UNPAUSE"]) {
                    self.lift_failure = Some(error);
                }
            }
        }
    }
}

impl Job<'_> {
    /// Finishes the job with the target equal to the source, whose writes stay paused for `length`.
    pub fn cut_over(
        &self,
        source: &Server,
        follower: &mut Follower,
        length: Duration,
        done: &mut Migrated,
    ) -> Result<(), TransferError> {
        if !follower.catch_up()? && follower.lags() {
            return Err(TransferError::Refused(format!(
                "{} cannot keep up with the source's writes, which were not paused. Try again when there are fewer.",
                self.target
            )));
        }
        let pause = Mutex::new(Pause {
            links: source.primaries.iter().map(Link::connect).collect::<Result<_, _>>()?,
            target: self.target,
            run: &self.run,
            renewed_at: Instant::now(),
            failure: None,
            is_sealed: false,
            lift_failure: None,
        });
        let ((working, ended), is_interrupted) = (mpsc::channel::<()>(), self.meter.is_interrupted);
        let finished = std::thread::scope(|scope| {
            let (pause, _working) = (&pause, working);
            scope.spawn(move || {
                while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                    let mut pause = pause.lock();
                    if (is_interrupted.load(Relaxed) && !pause.is_sealed)
                        || pause.extend(LEASE).is_err()
                    {
                        return pause.lift();
                    }
                }
            });
            self.finish_paused(follower, pause, done)
        });
        let mut pause = pause.into_inner();
        if let Err(error) = finished {
            pause.lift();
            if let Some(failure) = pause.lift_failure {
                self.meter.note(format_args!(
                    "The pause was not lifted, and runs out within {LEASE:?}: {failure}"
                ));
            }
            return Err(TransferError::Refused(format!(
                "the cutover is called off, and its pause ends: {}.",
                error.to_string().trim_end().trim_end_matches('.')
            )));
        }
        (done.outcome, done.paused_until_ms) =
            (Ending::CutOver, Some(now_ms() + length.as_millis() as u64));
        pause.extend(length).map_err(|error| {
            TransferError::Refused(format!(
                "the copy is finished, but the source may have taken writes since ({error}). Stop \
                 its writers, and run perdure verify --fix before you switch."
            ))
        })
    }

    fn finish_paused(
        &self,
        follower: &mut Follower,
        pause: &Mutex<Pause>,
        done: &mut Migrated,
    ) -> Result<(), TransferError> {
        pause.lock().extend(LEASE)?;
        if !follower.catch_up()? {
            return Err(TransferError::Refused("the target has not caught up".into()));
        }
        follower.doubt_the_rest()?;
        self.meter.tick(Phase::Verifying)?;
        let (writes, verdict) = (follower.writes(), self.verify(follower)?);
        follower.reconnect()?;
        follower.check_layout()?;
        if !follower.catch_up()? || follower.writes() != writes {
            return Err(TransferError::Refused(
                "the source took writes although it was paused".into(),
            ));
        }
        if !verdict.is_equal() {
            return Err(TransferError::Refused(format!("the target differs.\n{verdict}")));
        }
        let mut pause = pause.lock();
        self.meter.check_interruption()?;
        pause.extend(LEASE)?;
        pause.is_sealed = true;
        drop(pause);
        follower.target().finish()?;
        done.verification = Some(verdict);
        Ok(())
    }

    fn verify(&self, follower: &mut Follower) -> Result<verify::Verdict, TransferError> {
        let options = verify::Options {
            filter: self.options.filter.clone(),
            db_map: self.options.db_map.clone(),
            lag: Duration::ZERO,
            // A source leaves some changes to consumer groups out of its stream.
            fixes: true,
            skips_unsupported: self.options.skips_unsupported,
            ignores_extra: self.options.existing == Existing::Merge,
            fence: follower.target().server.fence.clone(),
        };
        let target = Location::of_server(Server::discover(self.target.clone())?);
        verify::compare(self.source, &target, &options, &Progress::default())
    }
}
