//! The checks behind PFSELFTEST.

use super::{Corrupt, Sketch};

/// Feeds the same elements to a sparse and a dense sketch, and names the first fault.
pub fn self_test() -> Result<(), &'static str> {
    const SPARSE_MAX_BYTES: usize = 3000;
    /// Six standard errors.
    const TOLERANCE: f64 = 0.05;
    let unreadable = |_: Corrupt| "a sketch cannot be read back";
    let mut sketches = [Sketch::default(), Sketch::default()];
    sketches[1].make_dense().map_err(unreadable)?;
    for added in 1..=1u64 << 16 {
        for sketch in &mut sketches {
            sketch.add(&added.to_le_bytes(), SPARSE_MAX_BYTES).map_err(unreadable)?;
        }
        if added.is_power_of_two() {
            let [sparse, dense] = sketches.each_ref().map(Sketch::registers);
            let (sparse, dense) = (sparse.map_err(unreadable)?, dense.map_err(unreadable)?);
            if sparse.values() != dense.values() {
                return Err("the sparse and the dense form disagree");
            }
            if dense.count().abs_diff(added) as f64 > (added as f64 * TOLERANCE).ceil() {
                return Err("an estimate is too far from the truth");
            }
        }
    }
    Ok(())
}
