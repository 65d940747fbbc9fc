//! Expands LZ4 blocks whose announced size cannot be trusted.

/// LZ4 cannot expand its input by more than this, which bounds what a file can make us allocate.
pub const MAX_EXPANSION: usize = 255;

/// `None` unless `block` holds exactly `len` bytes.
pub fn expand(block: &[u8], len: usize) -> Option<Vec<u8>> {
    let bytes = (len / MAX_EXPANSION <= block.len()).then(|| lz4_flex::decompress(block, len))?;
    bytes.ok().filter(|bytes| bytes.len() == len)
}
