//! Many small requests at once, since their time is all waiting.

const THREADS: usize = 32;
/// A caller that passes no more than this stops soon after the storage has failed.
pub const BATCH_OBJECTS: usize = 256;

/// The results are in the order of the items.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let work = &work;
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().map(work).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(|it| it.join().expect("it does not panic")).collect()
    })
}
