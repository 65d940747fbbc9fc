//! Geospatial commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "geo", keys: &["geo"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <place> = <-179..179>.<0..9999> <-84..84>.<0..9999>

    GEOADD <geo> [NX|XX] [CH] (<place> <member>)+ => x3
    GEOHASH <geo> <member>+
";
