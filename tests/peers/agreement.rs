//! Sends a command to two servers and decides, by its template's rule, whether they agree.

use std::io;

use crate::support::{Client, Reply, now_ms};
use crate::workload::{Args, Command, Precision, Procedure, Rule};

/// How far apart two servers may read the clock for the same command, on a loaded machine.
pub const CLOCK_TOLERANCE_MS: u64 = 5000;

/// More calls than any scan of a generated collection needs.
const MOST_SCAN_CALLS: usize = 100_000;

/// Our name for a string's encoding, and the peer's. Ours follows from the value alone. Theirs also
/// depends on the key's length, and on whether float arithmetic or an idle SETBIT touched the value.
const KNOWN_ENCODING_DIFFERENCES: [[&str; 2]; 3] =
    [["embstr", "raw"], ["int", "embstr"], ["int", "raw"]];

/// A connection to each server, both in the same state.
pub struct Pair {
    ours: Client,
    theirs: Client,
    /// The rules of the commands queued in the open transaction.
    queued: Vec<Rule>,
}

impl Pair {
    pub fn new(mut ours: Client, mut theirs: Client, protocol: u8) -> Self {
        for client in [&mut ours, &mut theirs] {
            client.ok(&format!("HELLO {protocol}"));
        }
        Self { ours, theirs, queued: Vec::new() }
    }

    /// Describes how the replies differ, if they do.
    pub fn disagreement(&mut self, command: &Command) -> io::Result<Option<String>> {
        let Command { args, rule, .. } = command;
        let (mut ours, mut theirs) = self.send(args, rule.procedure)?;
        let ends_transaction = |name: &[u8]| args[0].eq_ignore_ascii_case(name);
        let queued = if ends_transaction(b"EXEC") || ends_transaction(b"DISCARD") {
            std::mem::take(&mut self.queued)
        } else {
            Vec::new()
        };
        if theirs == Reply::Status("QUEUED".into()) {
            self.queued.push(rule.clone());
        }
        let mut found = match (&mut ours, &mut theirs) {
            (Reply::Array(ours), Reply::Array(theirs))
                if !queued.is_empty() && ours.len() == theirs.len() =>
            {
                ours.iter_mut().zip(theirs).zip(&queued).enumerate().find_map(
                    |(index, ((ours, theirs), rule))| {
                        Some(format!("[{index}] {}", difference(ours, theirs, rule)?))
                    },
                )
            }
            (ours, theirs) => difference(ours, theirs, rule),
        };
        if found.is_none() && rule.procedure == Procedure::Pop {
            found = self.pop_the_same(args, &ours, &theirs)?;
        }
        Ok(found.map(|place| format!("ours:   {ours:?}\ntheirs: {theirs:?}\nwhere:  {place}")))
    }

    fn send(&mut self, args: &Args, procedure: Procedure) -> io::Result<(Reply, Reply)> {
        if procedure == Procedure::Scan {
            return Ok((scan(&mut self.ours, args)?, scan(&mut self.theirs, args)?));
        }
        let ours = self.ours.try_call(args)?;
        let mut args = args.clone();
        if let (Procedure::AutoId, Reply::Bulk(id)) = (procedure, &ours)
            && is_from_the_clock(id)
            && let Some(star) = args.iter_mut().find(|arg| *arg == b"*")
        {
            star.clone_from(id);
        }
        Ok((ours, self.theirs.try_call(&args)?))
    }

    /// Undoes the peer's random choice and applies ours, which must have been among its members.
    fn pop_the_same(
        &mut self,
        args: &Args,
        ours: &Reply,
        theirs: &Reply,
    ) -> io::Result<Option<String>> {
        let (ours, theirs) = (members(ours), members(theirs));
        if ours == theirs {
            return Ok(None);
        }
        self.theirs.try_call(&[&[b"SADD", &args[1][..]], &theirs[..]].concat())?;
        let removed = self.theirs.try_call(&[&[b"SREM", &args[1][..]], &ours[..]].concat())?;
        let all_were_members = removed == Reply::Integer(ours.len() as i64);
        Ok((!all_were_members).then(|| "we popped what was not in the set".into()))
    }
}

/// Any other id follows from the command and the stream, so the peer must come to it by itself.
fn is_from_the_clock(id: &[u8]) -> bool {
    let time_ms = || str::from_utf8(id).ok()?.split_once('-')?.0.parse::<u64>().ok();
    time_ms().is_some_and(|time_ms| time_ms.abs_diff(now_ms()) <= CLOCK_TOLERANCE_MS)
}

fn members(popped: &Reply) -> Vec<&[u8]> {
    let items = popped.as_items().unwrap_or(std::slice::from_ref(popped));
    let mut members: Vec<_> = items.iter().filter_map(Reply::as_bytes).collect();
    members.sort_unstable();
    members
}

/// Everything that a whole scan yields, or the first reply that is not a page.
fn scan(client: &mut Client, args: &Args) -> io::Result<Reply> {
    let position = if args[0].eq_ignore_ascii_case(b"SCAN") { 1 } else { 2 };
    let (mut args, mut all) = (args.clone(), Vec::new());
    for _ in 0..MOST_SCAN_CALLS {
        let reply = client.try_call(&args)?;
        let Some([Reply::Bulk(cursor), Reply::Array(page)]) = reply.as_items() else {
            return Ok(reply);
        };
        all.extend_from_slice(page);
        if cursor == b"0" {
            return Ok(Reply::Array(all));
        }
        args[position].clone_from(cursor);
    }
    Err(io::Error::other("the scan does not end"))
}

fn difference(ours: &mut Reply, theirs: &mut Reply, rule: &Rule) -> Option<String> {
    normalize(ours, rule);
    normalize(theirs, rule);
    ours.difference(theirs, &|ours, theirs| alike(ours, theirs, rule.precision))
}

/// Removes what the rule says may differ.
fn normalize(reply: &mut Reply, rule: &Rule) {
    reply.mask(&rule.masks);
    for column in rule.masks.iter().filter_map(|mask| mask.parse::<usize>().ok()) {
        let rows = reply.as_items_mut().into_iter().flatten().filter_map(Reply::as_items_mut);
        rows.filter_map(|row| row.get_mut(column)).for_each(|cell| *cell = Reply::Null);
    }
    let is_scan = rule.procedure == Procedure::Scan;
    if let Some(width) = rule.unordered_width.or(is_scan.then_some(1)) {
        // RESP3 nests some of the pairs that RESP2 lays flat.
        let nested = matches!(reply.as_items(), Some([Reply::Array(_), ..]));
        reply.sort(if nested { 1 } else { width });
        if let (true, Some(items)) = (is_scan, reply.as_items_mut()) {
            // A scan may yield an element more than once.
            let mut runs: Vec<_> = items.chunks(width).collect();
            runs.dedup();
            *items = runs.concat();
        }
    }
    if let (Precision::Kind, Some(items)) = (rule.precision, reply.as_items_mut()) {
        items.clear();
    }
}

/// Whether two unequal scalars of the same type are close enough.
fn alike(ours: &Reply, theirs: &Reply, precision: Precision) -> bool {
    let is_known = |names: &[&str; 2]| [ours, theirs] == names.map(Reply::bulk).each_ref();
    if KNOWN_ENCODING_DIFFERENCES.iter().any(is_known) {
        return true;
    }
    let within = |tolerance| match (ours, theirs) {
        (&Reply::Integer(ours), &Reply::Integer(theirs)) => {
            ours.min(theirs) >= 0 && ours.abs_diff(theirs) <= tolerance
        }
        _ => false,
    };
    let float = |reply: &Reply| str::from_utf8(reply.as_bytes()?).ok()?.parse::<f64>().ok();
    match precision {
        Precision::Exact => false,
        Precision::Millis => within(CLOCK_TOLERANCE_MS),
        Precision::Seconds => within(CLOCK_TOLERANCE_MS / 1000),
        Precision::Shape | Precision::Kind => !ours.is_error(),
        Precision::Approx => float(ours)
            .zip(float(theirs))
            .is_some_and(|(ours, theirs)| (ours - theirs).abs() <= 1e-12 * theirs.abs().max(1.0)),
    }
}
