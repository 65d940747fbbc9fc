//! Builds replies in the protocol version that the client chose.

use std::io::IoSlice;
use std::num::NonZeroUsize;

use smallvec::SmallVec;
use triomphe::Arc;

use super::encode;
use super::float::FloatText;

/// The most that a marker, a length and the line ends add to a string.
const FRAMING_BYTES: usize = 32;

/// A shorter run of a string is quicker to copy than to share.
const MIN_SHARED_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// The replies of one client that have not been sent yet.
#[derive(Default)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
    /// A small request can name a large value many times, so `bytes` stops growing here.
    pub max_bytes: Option<NonZeroUsize>,
    /// Something was left out for that reason.
    pub has_overflowed: bool,
    /// Only a reply that is read through `parts` has any. Otherwise `bytes` is all of it.
    shared: Option<Vec<Shared>>,
    shared_bytes: usize,
}

/// The first `len` bytes of a stored string's page, which come before `Reply::bytes[at]`.
struct Shared {
    at: usize,
    page: Arc<[u8]>,
    len: usize,
}

/// Where an aggregate starts whose length is known only after its elements are written.
#[must_use]
pub struct Unsized(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// A reply that refers to the pages of large strings instead of copying them.
    pub fn sharing() -> Self {
        Self { shared: Some(Vec::new()), ..Self::default() }
    }

    /// The size of all `parts`.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len() + self.shared_bytes
    }

    /// What there is to send, in order.
    #[inline]
    pub fn parts(&self) -> SmallVec<[IoSlice<'_>; 1]> {
        let (mut parts, mut start) = (SmallVec::new(), 0);
        for Shared { at, page, len } in self.shared.iter().flatten() {
            parts.extend([&self.bytes[start..*at], &page[..*len]].map(IoSlice::new));
            start = *at;
        }
        parts.push(IoSlice::new(&self.bytes[start..]));
        parts
    }

    /// Drops the replies from `bytes[start]` on.
    #[inline]
    pub fn truncate(&mut self, start: usize) {
        self.bytes.truncate(start);
        if let Some(shared) = self.shared.as_mut().filter(|it| !it.is_empty()) {
            let dropped = shared.drain(shared.partition_point(|it| it.at <= start)..);
            self.shared_bytes -= dropped.map(|it| it.len).sum::<usize>();
            shared.shrink_to(64);
        }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    pub fn status(&mut self, text: &str) {
        self.text_line(b'+', text.as_bytes());
    }

    /// `text` starts with its code, such as `ERR`.
    pub fn error(&mut self, text: &[u8]) {
        self.text_line(b'-', text);
    }

    /// Counts, lengths, flags and signed values alike. Redis's integers end at `i64::MAX`.
    #[inline]
    pub fn integer(&mut self, value: impl TryInto<i64>) {
        encode::line(&mut self.bytes, b':', value.try_into().unwrap_or(i64::MAX));
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        if self.has_room_for(bytes.as_ref().len()) {
            encode::bulk(&mut self.bytes, bytes.as_ref());
        }
    }

    /// One string of `len` bytes that is stored in pieces.
    pub fn bulk_from<'a>(&mut self, len: usize, pieces: impl IntoIterator<Item = &'a [u8]>) {
        if !self.has_room_for(len) {
            return;
        }
        encode::line(&mut self.bytes, b'$', len as i64);
        pieces.into_iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Like `bulk_from`, for pieces that may each come with the page that starts with them.
    pub fn bulk_from_pages<'a>(
        &mut self,
        len: usize,
        pieces: impl Iterator<Item = (&'a [u8], Option<&'a Arc<[u8]>>)>,
    ) {
        let is_within_limit = self.max_bytes.is_none_or(|it| self.byte_len() + len < it.get());
        let Some(shared) = &mut self.shared else {
            return self.bulk_from(len, pieces.map(|(piece, _)| piece));
        };
        self.has_overflowed |= !is_within_limit;
        if self.has_overflowed {
            return;
        }
        encode::line(&mut self.bytes, b'$', len as i64);
        for (piece, page) in pieces {
            match page.filter(|_| piece.len() >= MIN_SHARED_BYTES) {
                Some(page) => {
                    shared.push(Shared {
                        at: self.bytes.len(),
                        page: page.clone(),
                        len: piece.len(),
                    });
                    self.shared_bytes += piece.len();
                }
                None if self.bytes.try_reserve(piece.len() + 2).is_ok() => {
                    self.bytes.extend_from_slice(piece);
                }
                None => return self.has_overflowed = true,
            }
        }
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub fn double(&mut self, value: f64) {
        self.double_text(FloatText::default().format(value));
    }

    /// A double that is printed already.
    pub fn double_text(&mut self, text: &[u8]) {
        if self.is_resp3() { self.text_line(b',', text) } else { self.bulk(text) }
    }

    /// Text for people, such as INFO's.
    pub fn verbatim(&mut self, text: &str) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        encode::line(&mut self.bytes, b'=', text.len() as i64 + 4);
        [b"txt:", text.as_bytes(), b"\r\n"].iter().for_each(|part| self.bytes.extend(*part));
    }

    #[inline]
    pub fn null(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    /// Announces an array; its `len` elements follow.
    #[inline]
    pub fn array(&mut self, len: usize) {
        encode::line(&mut self.bytes, b'*', len as i64);
    }

    pub fn set(&mut self, len: usize) {
        let marker = if self.is_resp3() { b'~' } else { b'*' };
        encode::line(&mut self.bytes, marker, len as i64);
    }

    /// An array that is no reply to a request.
    pub fn push(&mut self, len: usize) {
        let marker = if self.is_resp3() { b'>' } else { b'*' };
        encode::line(&mut self.bytes, marker, len as i64);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() {
            encode::line(&mut self.bytes, b'%', pairs as i64);
        } else {
            self.array(pairs * 2);
        }
    }

    /// An array of strings.
    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Starts an aggregate that `finish` will head. It must not hold shared pages.
    pub fn start(&mut self) -> Unsized {
        Unsized(self.bytes.len())
    }

    /// Puts what `head` writes, such as `|reply| reply.array(len)`, before all written since `start`.
    pub fn finish(&mut self, start: Unsized, head: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        head(self);
        let head_bytes = self.bytes.len() - end;
        self.bytes[start.0..].rotate_right(head_bytes);
    }

    /// A line break in a client's text must not end the reply early.
    pub fn text_line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend(text.iter().map(|&byte| match byte {
            b'\r' | b'\n' => b' ',
            other => other,
        }));
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn limit_to(&mut self, max_bytes: usize) {
        self.max_bytes = NonZeroUsize::new(max_bytes);
    }

    /// Returns whether the reply from `start` on broke the limit, and must be replaced.
    #[inline]
    pub fn lift_limit(&mut self, start: usize) -> bool {
        let is_past =
            |limit: NonZeroUsize| self.bytes.len() > limit.get().max(start + FRAMING_BYTES);
        self.max_bytes.take().is_some_and(is_past) | std::mem::take(&mut self.has_overflowed)
    }

    #[inline]
    fn has_room_for(&mut self, len: usize) -> bool {
        self.bytes.spare_capacity_mut().len() >= len + FRAMING_BYTES || self.grow(len)
    }

    #[cold]
    fn grow(&mut self, len: usize) -> bool {
        let needed = self.bytes.len() + len + FRAMING_BYTES;
        let Some(limit) = self.max_bytes.map(NonZeroUsize::get) else { return true };
        let more =
            needed.max(2 * self.bytes.capacity()).min(limit).saturating_sub(self.bytes.len());
        self.has_overflowed =
            self.has_overflowed || needed > limit || self.bytes.try_reserve_exact(more).is_err();
        !self.has_overflowed
    }
}
