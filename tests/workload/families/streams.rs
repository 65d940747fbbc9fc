//! Stream commands, with consumer groups.

use super::Family;

pub const FAMILY: Family =
    Family { name: "streams", keys: &["stream"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <group> = g<0..1>

    XADD <stream> [MAXLEN <0..50>] * (f<0..3> <value>)+ => x3 auto-id
    XRANGE <stream> - + [COUNT <count>]
    XGROUP CREATE <stream> <group> (0|$) [MKSTREAM]
    XREADGROUP GROUP <group> c<0..2> [COUNT <1..3>] STREAMS <stream>+ (>|0)=
    XPENDING <stream> <group> - + <count> => mask:2
    XINFO CONSUMERS <stream> <group> => mask:idle,inactive
";
