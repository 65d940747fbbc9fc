//! Stream commands, with consumer groups.
//!
//! Idle times are 0 or far longer than a run, so no reply depends on timing.

use super::Family;

pub const FAMILY: Family =
    Family { name: "streams", keys: &["stream"], templates: TEMPLATES, placeholders: &[] };

const TEMPLATES: &str = r"
    <group> = @3 g0 | g1
    <consumer> = c<0..2>
    <fields> = @6 f <0..9> | @2 (f<0..3> <value>)+
    // Most entries get their ids by counting up from 7-0, so that these often name one.
    <odd-id> = 0 | 0-1 | 7 | 8 | 007-+1 | 7- | -7 | - | + | 7-1-1 | 7-* | 18446744073709551616 \
        | 7-18446744073709551615 | 18446744073709551615-18446744073709551614
    <id> = @20 7-<0..9> | @10 7-<10..40> | @2 7-<41..300> | <odd-id>
    <low> = @4 - | @4 <id> | '('7-<0..20> | '('<odd-id>
    <high> = @4 + | @4 <id> | '('7-<0..20> | '('<odd-id>
    <refs> = KEEPREF | DELREF | ACKED
    <threshold> = @2 MAXLEN [=] (@9 <5..150>|<int>) | @2 MAXLEN ~ (@9 <0..30>|<int>) [LIMIT <count>] \
        | MINID [=|~] <id> | MINID ~ <id> LIMIT <count>
    <idle> = @6 0 | @2 100000000 | -1
    <ahead> = 99999999999999

    XADD <stream> 7-* <fields> => x20
    XADD <stream> 7-* f <filler:500..2500> => x2
    XADD <stream> [NOMKSTREAM] [<refs>] <threshold> 7-* <fields> => x2
    XADD <stream> [NOMKSTREAM] <id> <fields> => rare
    XADD <stream> [MAXLEN <0..50>] * <fields> => rare auto-id
    XADD <stream> 18446744073709551615-18446744073709551615 f v ; XADD $1 * f v ; DEL $1 => rare
    XADD <stream> <ahead>-* f v ; XADD $1 (IDMP p0 i<0..1>|IDMPAUTO p<0..1>) * f <0..1> \
        ; XADD $1 [MAXLEN 1] (IDMP p0 i<0..1>|IDMPAUTO p<0..1>) * f <0..1> \
        ; XIDMPRECORD $1 p0 i<0..2> <ahead>-<0..2> ; XADD $1 IDMP p0 i<0..2> * f v \
        ; XINFO STREAM $1 => mask:radix-tree-keys,radix-tree-nodes ; DEL $1 => rare
    XADD <stream> (IDMP (p|'') (i|'')|IDMPAUTO (p|'')){1,2} 7-* f v => rare fixed
    XIDMPRECORD <stream> (p|'') (i|'') (6-1|x) => rare
    XCFGSET <stream> [IDMP-DURATION (<1000..1002>|0|86401)] [IDMP-MAXSIZE (<0..3>|10001)]
    // Lowering the count of entries added would make Redis report a negative lag.
    XSETID <stream> <id> [MAXDELETEDID <id>]
    XSETID <stream> 7 ENTRIESADDED -1 => rare
    XTRIM <stream> <threshold> [<refs>] => x2
    XDEL <stream> <id>+
    XDELEX <stream> [<refs>] IDS #<id>+
    XLEN <stream>
    XRANGE <stream> <low> <high> [COUNT <count>] => x2
    XREVRANGE <stream> <high> <low> [COUNT <count>] => x2
    XREAD [COUNT <count>] STREAMS <stream>+ (@8 <id>|$|+)= => x2
    XREAD [COUNT <count>] BLOCK 1 STREAMS <stream>+ (<id>|$|+)= => blocks
    XREAD (NOACK|CLAIM 0|GROUP g0 c0|BLOCK -1|COUNT 1) STREAMS <stream> > => rare

    XGROUP CREATE <stream> <group> (@3 0|$|<id>) [MKSTREAM] [ENTRIESREAD (@9 -1|0|-2)] => x5
    XGROUP SETID <stream> <group> (0|$|<id>) [ENTRIESREAD (-1|0|-2)]
    XGROUP SETID <stream> <group> $ ENTRIESREAD <int> => rare
    XGROUP DESTROY <stream> <group> => rare
    XGROUP CREATECONSUMER <stream> <group> <consumer>
    XGROUP DELCONSUMER <stream> <group> <consumer>
    (XGROUP|XINFO) HELP => rare kind
    XREADGROUP GROUP <group> <consumer> [COUNT <count>] [NOACK] STREAMS <stream>{1,2} (@4 >|0|<id>)= \
        => x8
    XREADGROUP GROUP <group> <consumer> BLOCK 1 STREAMS <stream> > => blocks
    XREADGROUP GROUP <group> <consumer> [COUNT <1..4>] CLAIM <idle> STREAMS <stream> > => x2 millis
    XACK <stream> <group> <id>+ => x3
    XACKDEL <stream> <group> [<refs>] IDS #<id>+ => x2
    XNACK <stream> <group> (SILENT|FAIL|FATAL) IDS #<id>+ [RETRYCOUNT <int>] [FORCE] => x2
    XCLAIM <stream> <group> <consumer> <idle> <id>+ [IDLE (0|-5|200000000)|TIME (-1|<1..9>|<ahead>)] \
        [RETRYCOUNT <int>] [FORCE] [JUSTID] [LASTID <id>] => x3
    XAUTOCLAIM <stream> <group> <consumer> <idle> <low> [COUNT <count>] [JUSTID] => x2
    XPENDING <stream> <group>
    XPENDING <stream> <group> [IDLE <idle>] <low> <high> <count> [<consumer>] => x2 mask:2
    XINFO STREAM <stream> => mask:radix-tree-keys,radix-tree-nodes
    XINFO STREAM <stream> FULL [COUNT <count>] => millis mask:radix-tree-keys,radix-tree-nodes
    XINFO GROUPS <stream> => x4
    XINFO CONSUMERS <stream> <group> => mask:idle,inactive

    // A fresh stream of five entries, where every command meets pending and deleted ones.
    <near> = 7-<0..5>
    DEL <stream> ; XGROUP CREATE $1 g0 0 MKSTREAM ; XGROUP CREATE $1 g1 (0|<near>) \
        ; XADD $1 7-* f 0 ; XADD $1 7-* f 1 ; XADD $1 7-* f 2 ; XADD $1 7-* f 3 ; XADD $1 7-* f 4 \
        ; XREADGROUP GROUP g0 c0 COUNT <1..5> STREAMS $1 > \
        ; XREADGROUP GROUP g1 c0 COUNT <1..5> [NOACK] STREAMS $1 > \
        ; (XACK $1 g0 <near>+|XDEL $1 <near>|XACKDEL $1 <group> [<refs>] IDS #<near>+) \
        ; XNACK $1 g0 (SILENT|FAIL|FATAL) IDS #<near>+ [FORCE] \
        ; (XTRIM $1 (MAXLEN [~] <0..5>|MINID [~] <near>) [<refs>]|XDELEX $1 [<refs>] IDS #<near>+) \
        ; (XCLAIM $1 g0 c1 <idle> <near>+ [FORCE]|XAUTOCLAIM $1 g0 c1 <idle> - COUNT <1..3> \
            |XNACK $1 g0 SILENT IDS #<near>+|XSETID $1 7-<4..5> [ENTRIESADDED <5..9>]) \
        ; XINFO GROUPS $1 \
        ; XREADGROUP GROUP g0 c<0..1> [COUNT <1..3>] [CLAIM <idle>] STREAMS $1 (@3 >|0) => millis \
        ; XPENDING $1 g0 - + 9 => mask:2 ; XINFO GROUPS $1 => x2
";
