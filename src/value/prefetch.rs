//! Asks the processor for memory ahead of its use. Unlike a read, that holds up nothing after it.
#![allow(unsafe_code)]

const CACHE_LINE_BYTES: usize = 64;

/// Asks for the cache line at `address`, which need not be valid.
#[inline]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for all the cache lines of `items` at once, where a search would wait for each in turn.
#[inline]
pub fn touch<T>(items: &[T]) {
    let bytes = items.as_ptr_range();
    let mut line = bytes.start.cast::<u8>().map_addr(|start| start & !(CACHE_LINE_BYTES - 1));
    while line < bytes.end.cast() {
        prefetch(line);
        line = line.wrapping_add(CACHE_LINE_BYTES);
    }
}
