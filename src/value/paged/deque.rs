//! A double-ended queue of shared pages.
