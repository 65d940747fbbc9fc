//! A hash table of shared pages.
