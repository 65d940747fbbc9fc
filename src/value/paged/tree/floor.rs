//! The bounds that part the children of a branch: a key, and as few bytes as will do.

use triomphe::Arc;

use super::leaf::Leaf;

const INLINE_FLOOR_BYTES: usize = 22;

#[derive(Clone, Default)]
pub struct Floor(pub u64, pub FloorBytes);

#[derive(Clone)]
pub enum FloorBytes {
    Inline(u8, [u8; INLINE_FLOOR_BYTES]),
    Shared(Arc<[u8]>),
}

impl Default for FloorBytes {
    fn default() -> Self {
        Self::Inline(0, [0; INLINE_FLOOR_BYTES])
    }
}

impl FloorBytes {
    pub fn heap_bytes(&self) -> usize {
        if let Self::Shared(bytes) = self { bytes.len() } else { 0 }
    }

    #[inline]
    pub fn get(&self) -> &[u8] {
        match self {
            Self::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Floor {
    /// The shortest floor that parts two neighbouring leaves.
    pub fn between(left: &Leaf, right: &Leaf) -> Self {
        let ((left_key, left), (key, right)) = (left.get(left.len() - 1), right.get(0));
        if left_key != key {
            return Self(key, FloorBytes::default());
        }
        let prefix = &right[..=left.iter().zip(right).take_while(|(a, b)| a == b).count()];
        if prefix.len() > INLINE_FLOOR_BYTES {
            return Self(key, FloorBytes::Shared(prefix.into()));
        }
        let mut bytes = [0; INLINE_FLOOR_BYTES];
        bytes[..prefix.len()].copy_from_slice(prefix);
        Self(key, FloorBytes::Inline(prefix.len() as u8, bytes))
    }
}
