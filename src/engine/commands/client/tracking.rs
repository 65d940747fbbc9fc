//! The subcommands of CLIENT for client-side caching.

use std::collections::BTreeSet;

use super::on_or_off;
use crate::engine::args::{self, Keyword, Options};
use crate::engine::clients::{Tracker, TrackingMode};
use crate::engine::{Args, Call, Error, Outcome};

#[derive(Default)]
struct Request<'a> {
    redirect: Option<u64>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Request<'a> {
    fn parse(call: &Call, args: Args<'a>) -> Result<Self, Error> {
        let (mut request, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "REDIRECT" => {
                    let id = options.value()?;
                    if request.redirect.is_some() {
                        return Err(Error::new(
                            "ERR A client can only redirect to a single other client",
                        ));
                    }
                    let missing =
                        Error::new("ERR The client ID you want redirect to does not exist");
                    request.redirect =
                        Some(call.clients.get(args::integer(id)? as u64).ok_or(missing)?.id);
                }
                "PREFIX" => request.prefixes.push(options.value()?),
                "BCAST" => request.broadcast = true,
                "OPTIN" => request.opt_in = true,
                "OPTOUT" => request.opt_out = true,
                "NOLOOP" => request.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(request)
    }

    fn mode(&self, current: Option<TrackingMode>) -> Result<TrackingMode, Error> {
        use TrackingMode::{Broadcast, OptIn, OptOut, Reads};
        let refusal = match (self.broadcast, self.opt_in, self.opt_out, current) {
            (false, ..) if !self.prefixes.is_empty() => {
                "ERR PREFIX option requires BCAST mode to be enabled"
            }
            (.., Some(mode)) if (mode == Broadcast) != self.broadcast => {
                "ERR You can't switch BCAST mode on/off before disabling tracking for this client, and \
                 then re-enabling it with a different mode."
            }
            (true, false, false, _) => return Ok(Broadcast),
            (true, ..) => "ERR OPTIN and OPTOUT are not compatible with BCAST",
            (_, true, true, _) => "ERR You can't specify both OPTIN mode and OPTOUT mode",
            (_, true, _, Some(OptOut)) | (_, _, true, Some(OptIn)) => {
                "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and \
                 then re-enabling it with a different mode."
            }
            (_, true, ..) => return Ok(OptIn),
            (_, _, true, _) => return Ok(OptOut),
            _ => return Ok(Reads),
        };
        Err(Error::new(refusal))
    }

    /// Overlapping prefixes would report a key twice.
    fn check_prefixes(&self, existing: &BTreeSet<Box<[u8]>>) -> Outcome {
        let mut all: Vec<(&[u8], Option<usize>)> =
            existing.iter().map(|it| (&**it, None)).collect();
        all.extend(self.prefixes.iter().enumerate().map(|(at, &prefix)| (prefix, Some(at))));
        all.sort_unstable();
        let Some(pair) = all.windows(2).find(|pair| pair[1].0.starts_with(pair[0].0)) else {
            return Ok(());
        };
        let (earlier, later) =
            if pair[0].1 < pair[1].1 { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
        let (subject, link, other): (_, &[u8], _) = match earlier.1 {
            None => (later.0, b"' overlaps with an existing prefix '", earlier.0),
            Some(_) => (earlier.0, b"' overlaps with another provided prefix '", later.0),
        };
        let rule = b"'. Prefixes for a single client must not overlap.";
        Err(Error::joined(&[b"ERR Prefix '", subject, link, other, rule]))
    }
}

/// `CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]`
pub fn tracking(call: &mut Call, args: Args) -> Outcome {
    let request = Request::parse(call, &args[3..])?;
    let mut tracker = None;
    if on_or_off(args[2])? {
        let current = call.record()?.tracker.clone();
        let mode = request.mode(current.as_ref().map(|tracker| tracker.mode))?;
        let mut prefixes = current.unwrap_or_default().prefixes;
        request.check_prefixes(&prefixes)?;
        prefixes.extend(request.prefixes.iter().map(|&prefix| prefix.into()));
        if request.broadcast && request.prefixes.is_empty() {
            prefixes.insert(Box::default());
        }
        let Request { redirect, no_loop: skips_own_writes, .. } = request;
        tracker =
            Some(Tracker { redirect, mode, prefixes, skips_own_writes, has_lost_redirect: false });
    }
    call.clients.track(call.session.id, tracker);
    call.session.has_sent_caching = false;
    call.reply.ok();
    Ok(())
}

/// `CLIENT CACHING YES | NO`, which holds for the next command or transaction.
pub fn caching(call: &mut Call, args: Args) -> Outcome {
    let tracker = call.record()?.tracker.as_ref().ok_or(Error::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled",
    ))?;
    match (Keyword::new(args[2]).as_str(), tracker.mode) {
        ("YES", TrackingMode::OptIn) | ("NO", TrackingMode::OptOut) => {}
        ("YES", _) => {
            return Err(Error::new(
                "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
            ));
        }
        ("NO", _) => {
            return Err(Error::new(
                "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
            ));
        }
        _ => return Err(Error::SYNTAX),
    }
    (call.session.has_sent_caching, call.session.needs_follow_up) = (true, true);
    call.reply.ok();
    Ok(())
}

pub fn getredir(call: &mut Call, _: Args) -> Outcome {
    let redirect = call.record()?.redirect();
    call.reply.integer(redirect);
    Ok(())
}

pub fn trackinginfo(call: &mut Call, _: Args) -> Outcome {
    let record = call.record()?;
    let (redirect, is_on) = (record.redirect(), record.tracker.is_some());
    let tracker = record.tracker.clone().unwrap_or_default();
    let (is_in, caches) = (|mode| tracker.mode == mode, call.session.has_sent_caching);
    let flags = [
        (if is_on { "on" } else { "off" }, true),
        ("bcast", is_in(TrackingMode::Broadcast)),
        ("optin", is_in(TrackingMode::OptIn)),
        ("caching-yes", is_in(TrackingMode::OptIn) && caches),
        ("optout", is_in(TrackingMode::OptOut)),
        ("caching-no", is_in(TrackingMode::OptOut) && caches),
        ("noloop", tracker.skips_own_writes),
        ("broken_redirect", tracker.has_lost_redirect),
    ];
    let flags: Vec<_> = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
    call.reply.map(3);
    call.reply.bulk("flags");
    call.reply.set(flags.len());
    flags.iter().for_each(|flag| call.reply.bulk(flag));
    call.reply.bulk("redirect");
    call.reply.integer(redirect);
    call.reply.bulk("prefixes");
    call.reply.bulks(&tracker.prefixes);
    Ok(())
}
