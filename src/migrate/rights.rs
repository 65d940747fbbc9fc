//! Finds out what a cutover would be refused, before it takes over from a follower or pauses anything.
//!
//! A server checks a command as it queues it, so each is tried in a transaction that is discarded.

use super::Job;
use super::status::Migrated;
use crate::transfer::client::Response;
use crate::transfer::{Item, Link, Server, TransferError, key_counts};

/// Its name in an ACL rule, and a call that needs it.
type Right = (&'static str, &'static [&'static str]);

const PAUSE: Right = ("+client|pause", &["CLIENT", "PAUSE", "0", "WRITE"]);
const UNPAUSE: Right = ("+client|unpause", &["CLIENT", "UNPAUSE"]);
const SELECT: Right = ("+select", &["SELECT", "0"]);
const SCAN: Right = ("+scan", &["SCAN", "0"]);
const DUMP: Right = ("+dump", &["DUMP", "key"]);
const LIBRARIES: Right = ("+function|dump", &["FUNCTION", "DUMP"]);

impl Job<'_> {
    /// Changes nothing.
    pub fn check_rights(&self, done: &mut Migrated) -> Result<(), TransferError> {
        let (Some(source), Some(_)) = (self.source.server(), self.options.cutover) else {
            return Ok(());
        };
        let (filter, mut to_verify) = (&self.options.filter, vec![SCAN, DUMP]);
        to_verify.extend(filter.passes(Item::Library(&[])).then_some(LIBRARIES));
        let mut lacks = Vec::new();
        let mut require = |link: &mut Link, rights: &[Right]| {
            let names = lacking(link, rights)?;
            lacks.extend((!names.is_empty()).then(|| format!("{} on {link}", names.join(" "))));
            Ok::<_, TransferError>(())
        };
        for url in &source.primaries {
            let (mut link, mut rights) = (Link::connect(url)?, [&[PAUSE], &to_verify[..]].concat());
            if key_counts(&mut link)?.iter().any(|&(db, _)| db > 0 && filter.passes_database(db)) {
                rights.push(SELECT);
            }
            require(&mut link, &rights)?;
            if !lacking(&mut link, &[UNPAUSE])?.is_empty() {
                done.notes.push(format!(
                    "Without {} on {url}, a cutover that fails leaves its pause to run out.",
                    UNPAUSE.0
                ));
            }
        }
        require(&mut Link::connect(self.target)?, &to_verify)?;
        if forbids_psync(source)? {
            lacks.push(format!("+psync on {source}"));
        }
        if lacks.is_empty() {
            return Ok(());
        }
        Err(TransferError::Refused(format!(
            "a cutover needs {}. Nothing was changed or paused. Allow that with ACL SETUSER.",
            lacks.join(", and ")
        )))
    }
}

fn lacking(link: &mut Link, rights: &[Right]) -> Result<Vec<&'static str>, TransferError> {
    link.call(&["MULTI"])?;
    let mut names = Vec::new();
    for &right @ (name, call) in rights {
        let Response::Error(reply) = link.ask(call)? else { continue };
        // The user may be kept from the made-up key. A server without functions has none to read.
        if (reply.starts_with("NOPERM") && reply.contains("to run"))
            || (reply.starts_with("ERR unknown") && right != LIBRARIES)
        {
            names.push(name);
        }
    }
    link.call(&["DISCARD"]).map(|_| names)
}

/// As far as that shows without running it. Redis 7 and later hide a user's rights from the first test.
pub fn forbids_psync(source: &Server) -> Result<bool, TransferError> {
    let mut link = Link::connect(&source.url)?;
    link.call(&["MULTI"])?;
    let queued = link.ask(&["PSYNC", "?", "-1"])?;
    link.call(&["DISCARD"])?;
    if matches!(queued, Response::Error(text) if text.starts_with("ERR unknown") || text.starts_with("NOPERM"))
    {
        return Ok(true);
    }
    let Response::Bulk(user) = link.ask(&["ACL", "WHOAMI"])? else { return Ok(false) };
    let objection = link.ask(&[&b"ACL"[..], b"DRYRUN", &user, b"PSYNC", b"?", b"-1"])?;
    Ok(matches!(objection, Response::Bulk(_)))
}
