//! A counted B+tree of shared pages.
