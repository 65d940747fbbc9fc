//! Finds the primaries of a cluster, and the slots that each holds.

use crate::engine::{SLOTS, slot_of};
use crate::transfer::client::{ClientError, Response};
use crate::transfer::{Link, ServerUrl, TransferError, counted};

pub const SLOTS_MOVED: &str =
    "the cluster is moving slots between its nodes. Try again when it has finished.";

/// The index of each slot's primary.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Slots(Vec<u16>);

/// One row of `CLUSTER SLOTS`.
struct Row {
    first_slot: usize,
    last_slot: usize,
    /// Empty for the host that was asked.
    host: String,
    port: u16,
    id: Vec<u8>,
}

impl Slots {
    #[inline]
    pub fn owner_of(&self, name: &[u8]) -> usize {
        self.0[usize::from(slot_of(name))].into()
    }

    pub fn checksum(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(
            &self.0.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(),
        )
    }
}

/// `link` is to `url`, which may be any node. The primaries are in the order of their first slots.
pub fn ask(link: &mut Link, url: &ServerUrl) -> Result<(Vec<ServerUrl>, Slots), TransferError> {
    let rows = rows_of(link.call(&["CLUSTER", "SLOTS"])?);
    let rows =
        rows.ok_or_else(|| link.failed(&ClientError::Protocol("CLUSTER SLOTS has no such reply")))?;
    // The address that a node announces may not be reachable from here, and the given one is.
    let own_id = link.call(&["CLUSTER", "MYID"]).ok();
    let (mut primaries, mut ids) = (Vec::new(), Vec::new());
    let mut owners = vec![None; SLOTS.into()];
    for Row { first_slot, last_slot, host, port, id } in rows {
        let id = Response::Bulk(id);
        let index = ids.iter().position(|known| *known == id).unwrap_or(ids.len());
        if index == ids.len() {
            let is_own = own_id.as_ref() == Some(&id);
            primaries.push(if is_own { url.clone() } else { url.beside(&host, port) });
            ids.push(id);
        }
        owners[first_slot..=last_slot].fill(Some(index as u16));
    }
    match owners.iter().filter(|owner| owner.is_none()).count() {
        0 => Ok((primaries, Slots(owners.into_iter().flatten().collect()))),
        lost => Err(TransferError::Refused(format!(
            "the cluster of {url} has no primary for {}, so keys could be missed. \
             Repair it first: redis-cli --cluster check says how.",
            counted(lost as u64, "slot")
        ))),
    }
}

fn rows_of(reply: Response) -> Option<Vec<Row>> {
    let Response::Array(rows) = reply else { return None };
    let mut rows = rows.iter().map(row_of).collect::<Option<Vec<_>>>()?;
    rows.sort_by_key(|row| row.first_slot);
    (rows.len() <= SLOTS.into()).then_some(rows)
}

fn row_of(row: &Response) -> Option<Row> {
    use Response::{Array, Bulk, Integer, Null};
    let Array(row) = row else { return None };
    let [Integer(first), Integer(last), Array(primary), ..] = &row[..] else { return None };
    let [host, Integer(port), Bulk(id), ..] = &primary[..] else { return None };
    let host = match host {
        Bulk(host) if host.iter().all(u8::is_ascii_graphic) => String::from_utf8_lossy(host).into(),
        Null => String::new(),
        _ => return None,
    };
    let (first_slot, last_slot) = (usize::try_from(*first).ok()?, usize::try_from(*last).ok()?);
    let row = Row { first_slot, last_slot, host, port: (*port).try_into().ok()?, id: id.clone() };
    (first_slot <= last_slot && last_slot < SLOTS.into()).then_some(row)
}
