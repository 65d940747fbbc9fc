//! Bitmap and bit field commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "bitmaps", keys: &["bitmap"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    SETBIT <bitmap> <0..500> (0|1) => x3
    GETBIT <bitmap> <0..500>
    BITCOUNT <bitmap> [<index> <index> [BYTE|BIT]]
";
