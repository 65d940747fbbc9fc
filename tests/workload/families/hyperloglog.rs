//! HyperLogLog commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "hyperloglog", keys: &["hll"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    PFADD <hll> <member>{0,4} => x3
    PFADD <hll> <0..99999>{20,200}
    PFADD <hll> <0..9999999>{500,2500} => rare
    PFCOUNT <hll> => x2
    PFCOUNT <hll>+
    PFMERGE <hll>+
    CONFIG SET hll-sparse-max-bytes (0|100|9000) ; PFADD <hll> <0..99999>{1,99} ; PFMERGE <hll>+ ; \
        CONFIG SET hll-sparse-max-bytes 3000 => rare
    GET <hll> => x2
    PFDEBUG (ENCODING|DECODE) <hll>
    PFDEBUG (TODENSE|GETREG) <hll> => rare
    // Redis sends two replies to any other word.
    PFDEBUG SIMD (ON|OFF) => rare fixed
    PFADD damaged a ; APPEND $1 <bytes:1..3> ; PFCOUNT $1 <hll> ; PFMERGE <hll> $1 ; DEL $1 => rare
    PFADD damaged a ; SETRANGE $1 <0..15> <bytes:1..1> ; PFCOUNT $1 ; DEL $1 => rare
";
