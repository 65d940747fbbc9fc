//! The patterns of KEYS, SCAN and CONFIG GET.
