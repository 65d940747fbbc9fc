//! The commands that load each kind of data. Keys, fields and members are 13 bytes long.

pub const STRING: &str = "SET user:{id} {record}";
pub const COUNTER: &str = "SET hits:{id} {1000..9999} EX {100000..999999}";
/// A bit for each day of a year makes 46 bytes.
pub const BITMAP: &str = "SETBIT days:{id} {360..364} 1";
pub const SMALL_HASH: &str = "HSET acct:{id} name user-{id} email {id}@example.com age {18..90} \
    city city-{100..999} visits {1000..9999} created {1700000000..1799999999}";

// These spread their items over collections of 1000.
pub const HASH_FIELD: &str = "HSET hash:{group} item:{id} {10000000..99999999}";
pub const SORTED_SET_MEMBER: &str = "ZADD rank:{group} {100000..999999} user:{id}";
pub const SET_MEMBER: &str = "SADD tags:{group} user:{id}";
pub const LIST_ITEM: &str = "RPUSH jobs:{group} {record}";
pub const STREAM_ENTRY: &str = "XADD feed:{group} * event {record}";
