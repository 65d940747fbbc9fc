//! A panic under the engine's lock may leave the data half changed, and one on a store's thread
//! leaves its work undone. Ending the process, and recovering from the log, is the safe way on.

struct Abort;

impl Drop for Abort {
    fn drop(&mut self) {
        // Tests report the panic instead.
        if !cfg!(test) {
            std::process::abort();
        }
    }
}

/// Ends the process if `work` panics, before any lock that the caller holds is released.
#[inline]
pub fn or_abort<R>(work: impl FnOnce() -> R) -> R {
    let abort = Abort;
    let result = work();
    std::mem::forget(abort);
    result
}
