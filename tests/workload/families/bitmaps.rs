//! Bitmap and bit field commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "bitmaps", keys: &["bitmap"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    // Most are near the start; others are where a string turns paged, and where its first page ends.
    <near> = @30 <0..200> | <65500..65600> | <524150..524300>
    <bit-offset> = @30 <near> | -1 | 4294967296 | 1.5
    <bit-index> = @6 <index> | <near>
    <bit-type> = @6 i<1..64> | @6 u<1..63> | @2 (i8|u8|i64|u63|i1|u1) | (u64|i0|i65|U8|u)
    <field> = <bit-type> (@4 <bit-offset> | '#'<-1..20>)
    <overflow> = OVERFLOW (WRAP|SAT|FAIL)

    SETBIT <bitmap> <near> (0|1) => x3 fixed
    SETBIT <bitmap> <bit-offset> (0|1|2|-1) => fixed
    SET <bitmap> (<bytes:0..40> | '\xff\xff\xff' | '\x00\x00' | <long>)
    GETBIT <bitmap> (<bit-offset>|<edge-int>)
    BITCOUNT <bitmap> [<bit-index> <bit-index> [BYTE|BIT]] => x2
    BITPOS <bitmap> (0|1) [<bit-index> [<bit-index> [BYTE|BIT]]] => x3
    BITOP (AND|OR|XOR|DIFF|DIFF1|ANDOR|ONE) <bitmap> <bitmap>+ => x2
    BITOP NOT <bitmap> <bitmap>
    BITFIELD <bitmap> (GET <field> | @2 (SET|INCRBY) <field> <int> | <overflow>){0,5} => x4 fixed
    (BITFIELD|BITFIELD_RO) <bitmap> (@9 GET <field> | <overflow> | SET u8 0 1){0,3}
    GET <bitmap>
";
