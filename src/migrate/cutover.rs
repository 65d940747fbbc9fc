//! Pauses the source's writes, drains its streams, and verifies the target.
//!
//! The pause is a short lease that is renewed, so a killed tool holds up the source for seconds only.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::status::{Migrated, Phase};
use super::stream::Follower;
use super::{Existing, Job, verify};
use crate::transfer::{Link, Location, Progress, Server, TransferError, now_ms};

const LEASE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(1);

/// Writes go on when this is dropped, unless it is kept.
pub struct Pause {
    links: Vec<Link>,
}

impl Pause {
    fn extend(&mut self, length: Duration) -> Result<(), TransferError> {
        let ms = length.as_millis().to_string();
        self.links
            .iter_mut()
            .try_for_each(|link| link.call(&["CLIENT", "PAUSE", &ms, "WRITE"]).map(drop))
    }

    pub fn keep(mut self) {
        self.links.clear();
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        // Where this fails, the lease runs out.
        self.links.iter_mut().for_each(|link| _ = link.call(&["CLIENT", "UNPAUSE"]));
    }
}

impl Job<'_> {
    /// Returns with the target equal to the source, whose writes stay paused for `length`.
    pub fn cut_over(
        &self,
        source: &Server,
        follower: &mut Follower,
        length: Duration,
        done: &mut Migrated,
    ) -> Result<Pause, TransferError> {
        if !follower.catch_up()? && follower.lags() {
            return Err(TransferError::Refused(format!(
                "{} cannot keep up with the source's writes, which were not paused. Try again when there are fewer.",
                self.target
            )));
        }
        let links = source.primaries.iter().map(Link::connect).collect::<Result<_, _>>()?;
        let (mut pause, (working, ended)) = (Pause { links }, mpsc::channel::<()>());
        let verified = pause.extend(LEASE).and_then(|()| {
            std::thread::scope(|scope| {
                let pause = &mut pause;
                let renewal = scope.spawn(move || {
                    while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                        pause.extend(LEASE)?;
                    }
                    Ok(())
                });
                let writes = self.drain_and_verify(follower, done);
                drop(working);
                renewal.join().expect("it does not panic").and(writes)
            })
        });
        let kept = verified.and_then(|writes| {
            done.paused_until_ms = Some(now_ms() + length.as_millis() as u64);
            pause.extend(length)?;
            follower.check_layout()?;
            follower.catch_up()?;
            match follower.writes() == writes {
                true => Ok(pause),
                false => Err(TransferError::Refused(
                    "the source took writes although it was paused".into(),
                )),
            }
        });
        kept.map_err(|error| {
            done.paused_until_ms = None;
            TransferError::Refused(format!(
                "the cutover is called off, and the source takes writes again: {}. The same command tries again.",
                error.to_string().trim_end().trim_end_matches('.')
            ))
        })
    }

    /// Returns how many writes the source had made by then.
    fn drain_and_verify(
        &self,
        follower: &mut Follower,
        done: &mut Migrated,
    ) -> Result<u64, TransferError> {
        if !follower.catch_up()? {
            return Err(TransferError::Refused("the target has not caught up".into()));
        }
        follower.doubt_the_rest()?;
        self.meter.tick(Phase::Verifying)?;
        let options = verify::Options {
            filter: self.options.filter.clone(),
            db_map: self.options.db_map.clone(),
            lag: Duration::ZERO,
            // A source leaves some changes to consumer groups out of its stream.
            fixes: true,
            skips_unsupported: self.options.skips_unsupported,
            ignores_extra: self.options.existing == Existing::Merge,
            is_cutover: true,
        };
        let target = Location::of_server(Server::discover(self.target.clone())?);
        let verdict = verify::compare(self.source, &target, &options, &Progress::default())?;
        if !verdict.is_equal() {
            return Err(TransferError::Refused(format!("the target differs.\n{verdict}")));
        }
        done.verification = Some(verdict);
        self.meter.check_interruption().map(|()| follower.writes())
    }
}
