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

pub fn pack(registers: &[u8; REGISTERS]) -> impl Iterator<Item = u8> {
    registers.as_chunks().0.iter().flat_map(|&ranks| pack_four(ranks))
}

/// Raises each of `registers` to its value in `body`.
pub fn raise_all(body: &[u8], registers: &mut [u8; REGISTERS]) {
    for (&packed, ranks) in body.as_chunks().0.iter().zip(registers.as_chunks_mut::<4>().0) {
        for (rank, stored) in ranks.iter_mut().zip(unpack_four(packed)) {
            *rank = stored.max(*rank);
        }
    }
}
