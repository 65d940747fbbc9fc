//! Rebuilds the data at a moment. It is recovery that stops early.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{Base, Moment, Piece, RestoreError, Result};
use crate::config::Family;
use crate::engine::Replayer;
use crate::keyspace::Keyspace;
use crate::log::Frame;
use crate::transfer::{Location, Progress, replay_config};

impl Moment<'_> {
    /// The data as a source. It streams if a snapshot holds all of it, and is in memory if not.
    pub fn location(&mut self, progress: &Progress) -> Result<Location> {
        let (archive, name) = (&self.timeline.archive, &self.timeline.name);
        if let Some(base) = self.base_of_everything()? {
            progress.total_bytes.fetch_add(archive.stored_bytes(&base), Relaxed);
            // Loading finds the same damage, and then tries an older base.
            let snapshot = archive.snapshot(&base, progress).ok().flatten();
            if let Some(snapshot) = snapshot.filter(|it| it.verify(&0.into()).is_ok()) {
                return Ok(Location::of_snapshot(name, snapshot, self.notes.clone()));
            }
        }
        let (base, (keyspace, family)) = self.load_base(progress)?;
        let mut replayer = Replayer::new(keyspace, &replay_config());
        progress.total_bytes.fetch_add(self.mark.offset - base.offset, Relaxed);
        for piece in &self.span.pieces {
            let offsets =
                base.offset.max(piece.offsets.start)..self.mark.offset.min(piece.offsets.end);
            if !offsets.is_empty() {
                let replayed = self.replay(piece, &offsets, &mut replayer);
                replayed.map_err(|error| self.span.with_remedy(piece, error))?;
                progress.loaded_bytes.fetch_add(offsets.end - offsets.start, Relaxed);
            }
        }
        Ok(Location::of_keyspace(name, replayer.into_keyspace(), family, self.notes.clone()))
    }

    /// The newest base before the moment, if no write lies between the two.
    pub(super) fn base_of_everything(&self) -> Result<Option<Base>> {
        let base = self.bases().next().expect("a span starts at a base");
        for piece in &self.span.pieces {
            let is_idle =
                self.timeline.walk(piece, base.offset..self.mark.offset, |it| !it.may_write());
            if !is_idle.map_err(|error| self.span.with_remedy(piece, error))? {
                return Ok(None);
            }
        }
        Ok(Some(base))
    }

    /// Those that the moment can be reached from, newest first.
    fn bases(&self) -> impl Iterator<Item = Base> + use<> {
        let (bases, offset) = (self.span.bases.clone(), self.mark.offset);
        bases.into_iter().rev().filter(move |it| it.offset <= offset)
    }

    /// A damaged base is passed over, since an older one and the log give the same data.
    fn load_base(&mut self, progress: &Progress) -> Result<(Base, (Keyspace, Family))> {
        let (archive, mut damage) = (&self.timeline.archive, Vec::new());
        for base in self.bases() {
            progress.total_bytes.fetch_add(archive.stored_bytes(&base), Relaxed);
            match archive.load(&base, progress) {
                Err(RestoreError::Unreadable(error)) => damage.push(error),
                loaded => {
                    let note = |error| format!("{error}. An older base and the log were used.");
                    self.notes.extend(damage.iter().map(note));
                    return Ok((base, loaded?));
                }
            }
        }
        Err(RestoreError::Refused(format!(
            "{}. Put back an intact copy of that file, since no other base leads to this moment.",
            damage[0]
        )))
    }

    fn replay(&self, piece: &Piece, offsets: &Range<u64>, replayer: &mut Replayer) -> Result<()> {
        self.timeline.archive.read(piece, &mut |frames| {
            let cut: Vec<_> = frames.iter().filter_map(|it| within(it, offsets)).collect();
            let pending: Vec<_> =
                cut.iter().map(|(frame, skip_bytes)| (frame, *skip_bytes)).collect();
            replayer.apply_frames(&pending).map_err(|(index, error)| {
                let (name, offset) =
                    (self.timeline.archive.name_of(piece), cut[index].0.stamp.offset);
                RestoreError::Refused(format!(
                    "{name}: the log at offset {offset} cannot be replayed: {error}."
                ))
            })?;
            Ok(frames.last().is_some_and(|it| it.stamp.offset < offsets.end))
        })
    }
}

/// The frame up to the end of `offsets`, and how many of its bytes are before their start.
fn within<'a>(frame: &'a Frame, offsets: &Range<u64>) -> Option<(Frame<'a>, usize)> {
    let bytes_before = |offset: u64| {
        offset.saturating_sub(frame.stamp.offset).min(frame.payload.len() as u64) as usize
    };
    let (skip_bytes, len) = (bytes_before(offsets.start), bytes_before(offsets.end));
    let payload = frame.payload[..len].into();
    (skip_bytes < len).then_some((Frame { payload, ..*frame }, skip_bytes))
}
