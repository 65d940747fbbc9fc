//! The dense form: six bits for each register, lowest bits first, so four to three bytes.

use super::REGISTERS;

pub const BYTES: usize = REGISTERS / 4 * 3;

fn unpack_four([low, middle, high]: [u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    [bits, bits >> 6, bits >> 12, bits >> 18].map(|rank| rank as u8 & 63)
}

fn pack_four(ranks: [u8; 4]) -> [u8; 3] {
    let bits = ranks.iter().rev().fold(0, |bits, &rank| bits << 6 | u32::from(rank));
    let [low, middle, high, _] = bits.to_le_bytes();
    [low, middle, high]
}

pub fn get(body: &[u8], index: usize) -> u8 {
    unpack_four(body.as_chunks().0[index / 4])[index % 4]
}

pub fn set(body: &mut [u8], index: usize, rank: u8) {
    let packed = &mut body.as_chunks_mut().0[index / 4];
    let mut ranks = unpack_four(*packed);
    ranks[index % 4] = rank;
    *packed = pack_four(ranks);
}

/// Moves eight registers of six bits apart, to a byte each.
#[inline]
fn spread(bits: u64) -> u64 {
    let bits = bits & 0xff_ffff | bits << 8 & 0x00ff_ffff_0000_0000;
    let bits = bits & 0x0000_0fff_0000_0fff | bits << 4 & 0x0fff_0000_0fff_0000;
    bits & 0x003f_003f_003f_003f | bits << 2 & 0x3f00_3f00_3f00_3f00
}

/// Undoes `spread`.
#[inline]
fn gather(bytes: u64) -> u64 {
    let bits = bytes & 0x003f_003f_003f_003f | bytes >> 2 & 0x0fc0_0fc0_0fc0_0fc0;
    let bits = bits & 0x0000_0fff_0000_0fff | bits >> 4 & 0x00ff_f000_00ff_f000;
    bits & 0xff_ffff | bits >> 8 & 0xffff_ff00_0000
}

/// Registers are converted in blocks of this many words, in loops that each suit vector units.
const BLOCK_WORDS: usize = 32;
const BLOCK_BYTES: usize = BLOCK_WORDS * 6;

/// Takes any whole number of blocks.
#[multiversion::multiversion(targets("x86_64+avx2+popcnt"))]
pub fn pack(registers: &[u8], body: &mut [u8]) {
    let blocks = registers.as_chunks::<8>().0.as_chunks::<BLOCK_WORDS>().0;
    let mut words = [0; BLOCK_WORDS];
    for (ranks, packed) in blocks.iter().zip(body.as_chunks_mut::<BLOCK_BYTES>().0) {
        for (word, &ranks) in words.iter_mut().zip(ranks) {
            *word = gather(u64::from_le_bytes(ranks));
        }
        // Eight bytes are quicker to copy than six, and the next word overwrites the surplus.
        for index in 0..BLOCK_WORDS - 1 {
            packed[index * 6..][..8].copy_from_slice(&words[index].to_le_bytes());
        }
        packed[BLOCK_BYTES - 6..].copy_from_slice(&words[BLOCK_WORDS - 1].to_le_bytes()[..6]);
    }
}

/// Raises each of `registers` to its value in `body`.
#[multiversion::multiversion(targets("x86_64+avx2+popcnt"))]
pub fn raise_all(body: &[u8], registers: &mut [u8; REGISTERS]) {
    let blocks = registers.as_chunks_mut::<{ BLOCK_WORDS * 8 }>().0;
    let mut words = [[0; 8]; BLOCK_WORDS];
    for (packed, ranks) in body.as_chunks::<BLOCK_BYTES>().0.iter().zip(blocks) {
        // `spread` ignores the last two bytes of a word, and eight are quicker to copy than six.
        for index in 0..BLOCK_WORDS - 1 {
            words[index].copy_from_slice(&packed[index * 6..][..8]);
        }
        words[BLOCK_WORDS - 1][..6].copy_from_slice(&packed[BLOCK_BYTES - 6..]);
        for word in &mut words {
            *word = spread(u64::from_le_bytes(*word)).to_le_bytes();
        }
        for (rank, &stored) in ranks.iter_mut().zip(words.as_flattened()) {
            *rank = stored.max(*rank);
        }
    }
}
