//! XTRIM, and the trimming options that XADD shares with it.
//!
//! Every trim is logged as an exact one to the resulting length, so that replay does not depend
//! on where nodes end.

use super::{ids, update};
use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Effects, Error, Outcome};
use crate::keyspace::Edit;
use crate::value::stream::{References, Threshold, Trim};

pub fn parse_references(keyword: &str) -> Option<References> {
    match keyword {
        "KEEPREF" => Some(References::Keep),
        "DELREF" => Some(References::Delete),
        "ACKED" => Some(References::Respect),
        _ => None,
    }
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Whether `keyword` is one of these options, in which case its arguments have been taken.
    #[inline]
    pub fn take(&mut self, keyword: &str, options: &mut Options) -> Result<bool, Error> {
        match (keyword, options.0) {
            ("MAXLEN" | "MINID", [_, ..]) if self.threshold.is_some() => {
                return Err(Error::new(
                    "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                ));
            }
            ("MAXLEN" | "MINID", [first, rest @ ..]) => {
                if matches!(*first, b"~" | b"=") && !rest.is_empty() {
                    self.is_approximate = options.value()? == b"~";
                }
                let (value, error) = (options.value()?, "ERR The MAXLEN argument must be >= 0.");
                self.threshold = Some(match keyword {
                    "MAXLEN" => Threshold::MaxLen(args::integer_as(value, error)?),
                    _ => Threshold::MinId(ids::one(value)?),
                });
            }
            ("LIMIT", [_, ..]) => {
                let error = "ERR The LIMIT argument must be >= 0.";
                self.limit = Some(args::integer_as(options.value()?, error)?);
            }
            _ if self.references.is_some() => return Ok(false),
            _ => {
                self.references = parse_references(keyword);
                return Ok(self.references.is_some());
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, call: &Call) -> Result<Option<Trim>, Error> {
        if self.threshold.is_none() && self.limit.is_some_and(|limit| limit > 0) {
            return Err(Error::new(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            ));
        }
        if self.threshold.is_none() && call.name == "xtrim" {
            return Err(Error::new(
                "ERR syntax error, XTRIM must be called with a trimming strategy",
            ));
        }
        // Redis's log keeps a LIMIT after it has turned `~` into `=`.
        if self.limit.is_some() && !self.is_approximate && !call.is_replay() {
            return Err(Error::new(
                "ERR syntax error, LIMIT cannot be used without the special ~ option",
            ));
        }
        let limit = match (self.limit, call.config.encodings.stream_node_max_entries) {
            (Some(0), _) => usize::MAX,
            (Some(limit), _) => limit,
            (None, 0) => 10_000,
            (None, node_entries) => node_entries.min(10_000) * 100,
        };
        Ok(self.threshold.map(|threshold| Trim {
            threshold,
            references: self.references.unwrap_or_default(),
            approximate_limit: self.is_approximate.then_some(limit),
        }))
    }
}

/// A trim that removed something, as the log has it.
#[derive(Clone, Copy)]
pub struct Trimmed {
    pub references: References,
    pub len: usize,
}

impl Trimmed {
    pub fn arg_count(self) -> usize {
        2 + usize::from(self.references != References::Keep)
    }

    pub fn log(self, effects: &mut Effects) {
        effects.arg("MAXLEN").integer(self.len).args(match self.references {
            References::Keep => None,
            References::Delete => Some("DELREF"),
            References::Respect => Some("ACKED"),
        });
    }
}

/// `XTRIM key MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]`
pub fn xtrim(call: &mut Call, args: Args) -> Outcome {
    let (mut options, mut trim) = (Options(&args[2..]), TrimOptions::default());
    while let Some(keyword) = options.keyword() {
        if !trim.take(keyword.as_str(), &mut options)? {
            return Err(Error::SYNTAX);
        }
    }
    let trim = trim.finish(call)?.ok_or(Error::SYNTAX)?;
    let mut garbage = None;
    let removed = update(call.db, args[1], |stream| {
        let removed = stream.trim(trim, &mut garbage);
        if removed > 0 {
            let trimmed = Trimmed { references: trim.references, len: stream.entries.len() };
            trimmed.log(call.effects.start(2 + trimmed.arg_count()).arg("XTRIM").arg(args[1]));
        }
        Ok(Edit::changed_if(removed > 0, removed))
    })?;
    call.db.garbage.extend(garbage);
    call.reply.integer(removed.unwrap_or(0));
    Ok(())
}
