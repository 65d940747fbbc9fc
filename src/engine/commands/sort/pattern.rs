//! The patterns of `BY` and `GET`, which name a string or a hash field after each element.

use std::borrow::Cow;

use crate::keyspace::Keyspace;
use crate::value::hash::PagedHash;
use crate::value::string::PagedString;

pub enum Pattern<'a> {
    /// `#`
    Element,
    /// One without a `*`, which finds nothing.
    Constant,
    /// `prefix*suffix` or `prefix*suffix->field`
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Constant };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memchr::memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Self::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// `None` if the key or field is missing, or the key is of another type. `key` is scratch space.
    pub fn resolve<'v>(
        &self,
        db: &'v Keyspace,
        element: &'v [u8],
        key: &mut Vec<u8>,
    ) -> Option<Cow<'v, [u8]>> {
        let (prefix, suffix, field) = match *self {
            Self::Element => return Some(element.into()),
            Self::Constant => return None,
            Self::Key { prefix, suffix, field } => (prefix, suffix, field),
        };
        key.clear();
        [prefix, element, suffix].iter().for_each(|piece| key.extend_from_slice(piece));
        match field {
            Some(field) => {
                db.get::<PagedHash>(key).ok()??.at(db.expiry_ms()).get(field).map(Cow::from)
            }
            None => Some(db.get::<PagedString>(key).ok()??.to_bytes()),
        }
    }
}
