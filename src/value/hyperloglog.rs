//! HyperLogLog, in the string format that Redis uses.
