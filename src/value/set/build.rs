//! Builds a set from all its members at once, in time that grows only with their number.

use super::{Encoding, Member, PagedSet, Set, packed};
use crate::config::Encodings;
use crate::resp::number::parse_i64;
use crate::value::paged::table::Builder;
use crate::value::{Malformed, names, packing, varint};

impl Set {
    /// What adding distinct members one by one to an empty intset gives.
    pub fn grown_from(mut members: Vec<Member>, limits: &Encodings) -> Self {
        let integers = members.iter().take_while(|member| member.number().is_some()).count();
        let mut limits = *limits;
        if integers > limits.set_max_intset_entries {
            limits.set_max_listpack_entries = 0;
        } else if integers < members.len() {
            members[..integers].sort_unstable_by_key(Member::number);
        }
        Self::from_distinct(&members, &limits)
    }

    pub fn from_distinct(members: &[Member], limits: &Encodings) -> Self {
        let texts = members.iter().map(|member| &**member);
        Self::from_members(texts, Vec::new(), limits).expect("the members are distinct")
    }

    /// `bytes` is empty, and lends its memory to a packed set.
    pub fn from_members<'a>(
        members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        mut bytes: Vec<u8>,
        limits: &Encodings,
    ) -> Result<Self, Malformed> {
        const REPEATED: Malformed = Malformed("a set holds a member twice");
        if members.len() <= limits.set_max_intset_entries
            && let Some(mut numbers) = members.clone().map(parse_i64).collect::<Option<Vec<_>>>()
        {
            numbers.sort_unstable();
            packed::put_integers(&mut bytes, &numbers);
            return numbers
                .is_sorted_by(|a, b| a < b)
                .then_some(Self::Packed(bytes))
                .ok_or(REPEATED);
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
        if names::has_repeat(members.clone()) {
            return Err(REPEATED);
        }
        bytes.push(packed::header_of(encoding));
        members.for_each(|member| varint::put_bytes(&mut bytes, member));
        Ok(Self::Packed(bytes))
    }
}
