//! Builds a set from all its members at once, in time that grows only with their number.

use super::{Encoding, PagedSet, Set, packed};
use crate::config::Encodings;
use crate::resp::number::parse_i64;
use crate::value::paged::table::Builder;
use crate::value::{Malformed, packing, varint};

impl Set {
    /// `bytes` is empty, and lends its memory to a packed set.
    pub fn from_members<'a>(
        mut members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        mut bytes: Vec<u8>,
        limits: &Encodings,
    ) -> Result<Self, Malformed> {
        const REPEATED: Malformed = Malformed("a set holds a member twice");
        if members.len() <= limits.set_max_intset_entries
            && members.clone().all(|member| parse_i64(member).is_some())
        {
            let mut set = Self::Packed(bytes);
            return members.all(|member| set.add(member, limits)).then_some(set).ok_or(REPEATED);
        }
        let is_compact = members.len() <= limits.set_max_listpack_entries
            && members.clone().all(|member| member.len() <= limits.set_max_listpack_value);
        let encoding = if is_compact { Encoding::Listpack } else { Encoding::Hashtable };
        if !packing::fits(members.clone().map(|member| 1 + member.len()).sum(), is_compact) {
            let mut builder = Builder::default();
            members.for_each(|member| builder.push(member, &[]));
            let members = builder.finish().ok_or(REPEATED)?;
            return Ok(Self::Paged(Box::new(PagedSet { encoding, members })));
        }
        if packing::has_repeat(members.clone()) {
            return Err(REPEATED);
        }
        bytes.push(packed::header_of(encoding));
        members.for_each(|member| varint::put_bytes(&mut bytes, member));
        Ok(Self::Packed(bytes))
    }
}
