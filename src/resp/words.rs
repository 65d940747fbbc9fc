//! Splits a line into words by the quoting rules of inline commands and config files.
