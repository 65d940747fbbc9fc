//! Commands that a handler logs in place of its request.

use crate::resp::encode;

/// What a handler logs in place of its request, when replaying that would not give the same data.
#[derive(Default)]
pub struct Effects {
    pub(super) bytes: Vec<u8>,
    pub(super) count: usize,
}

impl Effects {
    /// Logs one command.
    #[inline]
    pub fn log(&mut self, args: &[&[u8]]) {
        encode::command(&mut self.bytes, args);
        self.count += 1;
    }

    /// Logs one command whose arguments are not in a slice. Exactly `arg_count` must follow.
    #[inline]
    pub fn start(&mut self, arg_count: usize) -> &mut Self {
        encode::line(&mut self.bytes, b'*', arg_count as i64);
        self.count += 1;
        self
    }

    #[inline]
    pub fn arg(&mut self, arg: impl AsRef<[u8]>) -> &mut Self {
        encode::bulk(&mut self.bytes, arg.as_ref());
        self
    }

    #[inline]
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        args.into_iter().fold(self, Self::arg)
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(value))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        self.count = 0;
    }
}
