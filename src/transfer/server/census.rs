//! What `INFO` tells of a whole database, which spares a question about each of its keys.

use crate::transfer::{Link, TransferError, info_field};

/// The databases that hold keys, each with their number.
pub fn key_counts(link: &mut Link) -> Result<Vec<(usize, u64)>, TransferError> {
    let parse = |line: &str| {
        let (db, rest) = line.strip_prefix("db")?.split_once(":keys=")?;
        Some((db.parse::<u16>().ok()?.into(), rest.split(',').next()?.parse().ok()?))
    };
    Ok(link.info("keyspace")?.lines().filter_map(parse).collect())
}

/// Whether the text of `INFO keyspace` says that no key of `db` has a deadline.
pub fn lacks_deadlines(info: &str, db: usize) -> bool {
    info_field(info, &format!("db{db}")).is_some_and(|it| it.split(',').any(|it| it == "expires=0"))
}

/// How many strings of `db` are sure to fit in `bytes`, even if they are its largest. `None` unless
/// the text of `INFO keysizes`, which came with Redis 8, counts them by size.
pub fn strings_within(info: &str, db: usize, mut bytes: usize) -> Option<usize> {
    let mut fitting = 0usize;
    // Such as `4=655,1K=3`: each size is a power of two, and stands for all below the next.
    for class in info_field(info, &format!("db{db}_distrib_strings_sizes"))?.rsplit(',') {
        let (size, count) = class.split_once('=')?;
        let (digits, shift) = match size.split_at(size.trim_end_matches(['K', 'M']).len()) {
            (digits, "") => (digits, 0),
            (digits, "K") => (digits, 10),
            (digits, _) => (digits, 20),
        };
        let max_bytes = digits.parse::<usize>().ok()?.max(1).saturating_mul(2 << shift);
        let count = count.parse::<usize>().ok()?;
        let taken = count.min(bytes / max_bytes);
        (fitting, bytes) = (fitting + taken, bytes - taken * max_bytes);
        if taken < count {
            return Some(fitting);
        }
    }
    Some(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_counted_from_the_largest_at_the_most_that_each_may_take() {
        let info = "db1_distrib_strings_sizes:0=5,64=900,1K=2\r\n\
                    db2_distrib_strings_sizes:8=9,1M=1\r\ndb3_distrib_strings_sizes:1G=1\r\n";
        let within = |db, bytes| strings_within(info, db, bytes);
        assert_eq!(within(1, 2047), Some(0));
        assert_eq!(within(1, 2 * 2048 + 10 * 128), Some(12));
        assert_eq!(within(1, 1 << 20), Some(usize::MAX));
        assert_eq!([0, 2, 3].map(|db| within(db, 1 << 20)), [None, Some(0), None]);
    }
}
