//! Builds listpacks, the only form that a stream's entries have.

use crate::interop::wire::is_disputed_size;
use crate::resp::number::parse_i64;
use crate::value::varint;

/// The size, then the count.
const HEADER_BYTES: usize = 6;

/// What comes before a string of 4 KB or more.
pub const LONG_STRING_HEAD_BYTES: usize = 5;

pub struct Listpack {
    bytes: Vec<u8>,
    count: usize,
    is_for_new_servers: bool,
}

impl Listpack {
    pub fn new(is_for_new_servers: bool) -> Self {
        let mut bytes = Vec::with_capacity(1024);
        bytes.resize(HEADER_BYTES, 0);
        Self { bytes, count: 0, is_for_new_servers }
    }

    pub fn clear(&mut self) {
        self.bytes.truncate(HEADER_BYTES);
        self.count = 0;
    }

    #[inline(always)]
    pub fn integer(&mut self, number: i64) {
        match number {
            0..128 => {
                self.bytes.extend_from_slice(&[number as u8, 1]);
                self.count += 1;
            }
            _ => self.wide_integer(number),
        }
    }

    fn wide_integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            -4096..4096 => self.element(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.element(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.element(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.element(&[0xf3], &bytes[..4]),
            _ => self.element(&[0xf4], &bytes),
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.integer(count as i64);
    }

    pub fn text(&mut self, text: &[u8]) {
        if let Some(number) = parse_i64(text) {
            return self.integer(number);
        }
        let [low, high, higher, highest] = (text.len() as u32).to_le_bytes();
        match text.len() {
            ..64 => self.element(&[0x80 | low], text),
            64..4096 => self.element(&[0xe0 | high, low], text),
            _ => self.element(&[0xf0, low, high, higher, highest], text),
        }
    }

    #[inline(always)]
    fn element(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        self.count += 1;
        let size = head.len() + body.len();
        if size < 0x80 {
            return self.bytes.push(size as u8);
        }
        let is_padded = !self.is_for_new_servers && is_disputed_size(size);
        let groups = varint::size(size as u64) + usize::from(is_padded);
        self.bytes.push((size >> (7 * (groups - 1))) as u8);
        self.bytes.extend((0..groups - 1).rev().map(|group| (size >> (7 * group)) as u8 | 0x80));
    }

    /// `None` if it is too large for its header.
    pub fn finish(&mut self) -> Option<&[u8]> {
        self.bytes.push(0xff);
        let size = u32::try_from(self.bytes.len()).ok()?;
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
        Some(&self.bytes)
    }
}
