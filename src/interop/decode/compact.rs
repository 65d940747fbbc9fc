//! Walks the containers that keep a small collection in one string, checking every byte of them.

use crate::interop::wire::{Container, Input, is_disputed_size, take};
use crate::resp::number::parse_i64;
use crate::value::set::Member;
use crate::value::{Malformed, varint};

const END: u8 = 0xff;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn text(self) -> Member<'a> {
        match self {
            Self::Integer(number) => number.into(),
            Self::Bytes(bytes) => Member::Text(bytes),
        }
    }
}

pub struct Items<'a> {
    container: Container,
    /// Without the end marker.
    rest: &'a [u8],
    /// The header's count, unless there are too many items for it.
    declared: Option<usize>,
    seen: usize,
    /// The size of the item before in a ziplist, and of every item in an intset.
    item_bytes: usize,
}

impl<'a> Items<'a> {
    #[inline]
    pub fn new(container: Container, bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (mut rest, mut item_bytes) = (bytes, 0);
        let word = |input: &mut &[u8]| input.array().map(|it| u32::from_le_bytes(it) as usize);
        if container != Container::Intset && rest.split_off_last() != Some(&END) {
            return Err(Malformed("a packed collection lacks its end marker"));
        }
        let declared = match container {
            Container::Zipmap => {
                Some(rest.byte()?).filter(|&n| n < 254).map(|n| usize::from(n) * 2)
            }
            Container::Intset => {
                item_bytes = word(&mut rest)?;
                if !matches!(item_bytes, 2 | 4 | 8) {
                    return Err(Malformed("an intset has an unknown width"));
                }
                Some(word(&mut rest)?)
            }
            Container::Ziplist | Container::Listpack => {
                if word(&mut rest)? != bytes.len() {
                    return Err(Malformed("a packed collection is not of the size it declares"));
                }
                if container == Container::Ziplist {
                    let _last_item_offset = word(&mut rest)?;
                }
                Some(u16::from_le_bytes(rest.array()?)).filter(|&n| n < u16::MAX).map(usize::from)
            }
        };
        Ok(Self { container, rest, declared, seen: 0, item_bytes })
    }

    /// Whether an item is left. At the end it checks their number.
    #[inline]
    pub fn has_more(&self) -> Result<bool, Malformed> {
        if self.rest.is_empty() && self.declared.is_some_and(|count| count != self.seen) {
            return Err(Malformed("a packed collection does not hold the count it declares"));
        }
        Ok(!self.rest.is_empty())
    }

    /// The next item, which must be there. Most are a listpack's small numbers and short strings.
    #[inline(always)]
    pub fn item(&mut self) -> Result<Item<'a>, Malformed> {
        self.seen += 1;
        let item;
        (item, self.rest) = match (self.container, self.rest) {
            (Container::Listpack, &[number @ ..0x80, 1, ref rest @ ..]) => {
                (Item::Integer(number.into()), rest)
            }
            (Container::Listpack, &[first @ 0x80..0xc0, ref rest @ ..])
                if let Some((text, [size, rest @ ..])) =
                    rest.split_at_checked(usize::from(first & 0x3f))
                    && usize::from(*size) == 1 + text.len() =>
            {
                (Item::Bytes(text), rest)
            }
            _ => return self.any_item(),
        };
        Ok(item)
    }

    fn any_item(&mut self) -> Result<Item<'a>, Malformed> {
        match self.container {
            Container::Listpack => self.listpack_item(),
            Container::Ziplist => self.ziplist_item(),
            Container::Zipmap => self.zipmap_item(),
            Container::Intset => self.integer(self.item_bytes),
        }
    }

    /// The next item, which must be a number.
    #[inline(always)]
    pub fn number(&mut self) -> Result<i64, Malformed> {
        match self.item()? {
            Item::Integer(number) => Ok(number),
            Item::Bytes(bytes) => parse_i64(bytes).ok_or(Malformed("a number is expected")),
        }
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Result<Item<'a>, Malformed> {
        take(&mut self.rest, len).map(Item::Bytes)
    }

    /// A little-endian signed number of one to eight bytes.
    #[inline]
    fn integer(&mut self, width: usize) -> Result<Item<'a>, Malformed> {
        let bytes = take(&mut self.rest, width)?;
        let high_bits = bytes.iter().fold(0, |low, &byte| low >> 8 | u64::from(byte) << 56);
        Ok(Item::Integer(high_bits.cast_signed() >> (64 - 8 * width)))
    }

    #[inline(always)]
    fn listpack_item(&mut self) -> Result<Item<'a>, Malformed> {
        let before = self.rest.len();
        let item = match self.rest.byte()? {
            first @ ..0x80 => Item::Integer(first.into()),
            first @ 0x80..0xc0 => self.bytes(usize::from(first & 0x3f))?,
            first @ 0xc0..0xe0 => {
                Item::Integer((i16::from_be_bytes([first, self.rest.byte()?]) << 3 >> 3).into())
            }
            first @ 0xe0..0xf0 => {
                let len = u16::from_be_bytes([first & 0xf, self.rest.byte()?]);
                self.bytes(len.into())?
            }
            0xf0 => {
                let len = u32::from_le_bytes(self.rest.array()?);
                self.bytes(len as usize)?
            }
            first @ 0xf1..=0xf3 => self.integer(usize::from(first - 0xef))?,
            0xf4 => self.integer(8)?,
            _ => return Err(Malformed("an element of a listpack has an unknown encoding")),
        };
        self.check_back_length(before - self.rest.len())?;
        Ok(item)
    }

    /// An element ends with its size, in groups of seven bits. At the sizes that just fill their
    /// groups, older servers put a group of zeros first.
    #[inline(always)]
    fn check_back_length(&mut self, size: usize) -> Result<(), Malformed> {
        let first = self.rest.byte()?;
        if size < 0x80 && usize::from(first) == size {
            return Ok(());
        }
        let is_padded = first == 0 && is_disputed_size(size);
        let groups = varint::size(size as u64) + usize::from(is_padded);
        let later = take(&mut self.rest, groups - 1)?;
        let stated = later.iter().try_fold(usize::from(first), |high, &byte| {
            byte.checked_sub(0x80).map(|low| high << 7 | usize::from(low))
        });
        if first >= 0x80 || stated != Some(size) {
            return Err(Malformed("an element of a listpack is not of the size it declares"));
        }
        Ok(())
    }

    /// One byte below 254, or else the four that follow it.
    fn short_or_long_size(&mut self) -> Result<usize, Malformed> {
        match self.rest.byte()? {
            END => Err(Malformed("a packed collection has an early end marker")),
            254 => Ok(u32::from_le_bytes(self.rest.array()?) as usize),
            size => Ok(size.into()),
        }
    }

    fn ziplist_item(&mut self) -> Result<Item<'a>, Malformed> {
        let before = self.rest.len();
        if self.short_or_long_size()? != self.item_bytes {
            return Err(Malformed("an element of a ziplist misstates the size of the one before"));
        }
        let item = match self.rest.byte()? {
            first @ ..=0x80 => {
                let len = self.rest.length_from(first)?;
                self.bytes(len as usize)?
            }
            0xc0 => self.integer(2)?,
            0xd0 => self.integer(4)?,
            0xe0 => self.integer(8)?,
            0xf0 => self.integer(3)?,
            0xfe => self.integer(1)?,
            first @ 0xf1..=0xfd => Item::Integer((first - 0xf1).into()),
            _ => return Err(Malformed("an element of a ziplist has an unknown encoding")),
        };
        self.item_bytes = before - self.rest.len();
        Ok(item)
    }

    fn zipmap_item(&mut self) -> Result<Item<'a>, Malformed> {
        let len = self.short_or_long_size()?;
        let is_value = self.seen.is_multiple_of(2);
        let spare_bytes = if is_value { self.rest.byte()? } else { 0 };
        let item = self.bytes(len)?;
        take(&mut self.rest, spare_bytes.into())?;
        Ok(item)
    }
}
