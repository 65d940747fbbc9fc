//! Builds a set from all its members at once, in time that grows only with their number.

use super::{Encoding, Member, PagedSet, REPEATED_MEMBER, Set, packed};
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
        let numbers = (members.len() <= limits.set_max_intset_entries)
            .then(|| members.clone().map(parse_i64).collect::<Option<Vec<_>>>());
        if let Some(mut numbers) = numbers.flatten() {
            numbers.sort_unstable();
            if !numbers.is_sorted_by(|a, b| a < b) {
                return Err(REPEATED_MEMBER);
            }
            packed::put_integers(&mut bytes, &numbers);
            return match packing::fits(bytes.len(), true) {
                true => Ok(Self::Packed(bytes)),
                false => paged(Encoding::Intset, members),
            };
        }
        let is_compact = members.len() <= limits.set_max_listpack_entries
            && members.clone().all(|member| member.len() <= limits.set_max_listpack_value);
        let encoding = if is_compact { Encoding::Listpack } else { Encoding::Hashtable };
        if !packing::fits(members.clone().map(|member| 1 + member.len()).sum(), is_compact) {
            return paged(encoding, members);
        }
        if names::has_repeat(members.clone()) {
            return Err(REPEATED_MEMBER);
        }
        bytes.push(packed::header_of(encoding));
        members.for_each(|member| varint::put_bytes(&mut bytes, member));
        Ok(Self::Packed(bytes))
    }
}

fn paged<'a>(
    encoding: Encoding,
    members: impl Iterator<Item = &'a [u8]>,
) -> Result<Set, Malformed> {
    let mut builder = Builder::default();
    members.for_each(|member| builder.push(member, &[]));
    let members = builder.finish().ok_or(REPEATED_MEMBER)?;
    Ok(Set::Paged(Box::new(PagedSet { encoding, members })))
}
