//! Geospatial commands.

use super::Family;

pub const FAMILY: Family =
    Family { name: "geo", keys: &["geo"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <anywhere> = <-179..179>.<0..9999> <-84..84>.<0..9999>
    <nearby> = <12..15>.<0..99999> <36..39>.<0..99999>
    <place> = @20 <nearby> | @12 <anywhere> | @2 (179|-179) (84|-84|<-3..3>.<0..9999>) \
        | (181 0 | 0 86 | inf 0 | 1 x)
    <unit> = @10 km | @3 (m|ft|mi|KM) | yd
    <distance> = @6 <1..400> | @4 <1..9000>.<0..99> | @2 <10000..900000> | (0 | -1 | inf | x)
    <around> = FROMMEMBER <member> | FROMLONLAT <place>
    <area> = BYRADIUS <distance> <unit> | BYBOX <distance> <distance> <unit>
    <details> = [WITHCOORD] [WITHDIST] [WITHHASH]
    // Redis orders equal distances unpredictably under COUNT, so each search starts afresh from
    // places that are all different.
    <places> = (<nearby> m<0..9>){1,9} (<nearby> <many>){0,90} (<anywhere> <many>){0,90}
    <selection> = [ASC|DESC] [COUNT <count> [ANY]]

    GEOADD <geo> [NX|XX] [CH] (<place> <member>)+ => x4 both
    GEOADD <geo> <places> => both
    GEOADD <geo> (180|-180|0) (85.05112878|-85.05112878|0) <member> => rare
    ZADD <geo> <0..4503599627370495> <member>
    ZRANGE <geo> 0 -1 WITHSCORES
    GEOHASH <geo> <member>{0,4}
    GEOPOS <geo> <member>{0,4}
    GEODIST <geo> <member> <member> [<unit>] => x2

    GEOSEARCH <geo> (<around> <area> | <area> <around>) [ASC|DESC] <details> => x4
    GEOSEARCH <geo> [<around>] [<area>] [<around>] [<area>] [ANY] ASC ASC ASC ASC ASC => rare
    (GEORADIUS|GEORADIUS_RO) <geo> <place> <distance> <unit> [ASC|DESC] <details> => x2
    (GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) <geo> <member> <distance> <unit> <details> => x2
    DEL <geo> ; GEOADD $1 <places> ; GEOSEARCH $1 <around> <area> <selection> <details> \
        ; GEORADIUS $1 <place> <distance> <unit> <selection> [WITHDIST] \
        ; GEOSEARCHSTORE <zset> $1 <around> <area> <selection> [STOREDIST] \
        ; GEORADIUS $1 <place> <distance> <unit> <selection> (STORE|STOREDIST) <zset> \
        ; GEORADIUSBYMEMBER $1 <member> <distance> <unit> [WITHDIST] (STORE|STOREDIST) <zset> => x2
    GEOSEARCHSTORE <geo> <geo> <around> <area>

    GEOSEARCH <geo> BYPOLYGON #(<nearby>){2,7} [ASC|DESC] [WITHDIST] [WITHHASH] => valkey fixed x3
    GEOSEARCH <geo> [FROMLONLAT <place>] BYPOLYGON #(@9 <-80..80> <-80..80> | 0 86){3,5} [<area>] [WITHDIST] => valkey fixed
    GEOSEARCHSTORE <zset> <geo> BYPOLYGON #(<nearby>){3,7} [STOREDIST] => valkey fixed
";
