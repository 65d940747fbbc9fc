//! The placeholders that every family may use, and the few templates that join each family's own.

use super::{Deadlines, Draw, Family};

pub const FAMILY: Family = Family {
    name: "common",
    keys: &["string"],
    templates: TEMPLATES,
    placeholders: &[
        ("seconds", |draw| time_to_live(draw, 1000)),
        ("millis", |draw| time_to_live(draw, 1)),
        ("unix-seconds", |draw| deadline(draw, 1000)),
        ("unix-millis", |draw| deadline(draw, 1)),
    ],
};

const TEMPLATES: &str = r"
    <edge-int> = 9223372036854775807 | -9223372036854775808 | 9223372036854775806 \
        | -9223372036854775807 | 2147483647 | 2147483648 | -2147483649 | 4294967296 | 32767 | 32768
    <not-int> = 9223372036854775808 | 007 | +1 | -0 | 1.0 | '1 ' | ''
    <int> = @12 <-10..10> | @4 <-100000..100000> | @2 <edge-int> | <not-int>
    <index> = @12 <-6..6> | @4 <-300..300> | @2 <-5000..5000> | <edge-int>
    // Never huge, so it is safe where a reply repeats elements.
    <count> = @8 <1..5> | @2 <6..300> | 0 | <-5..-1>
    <edge-float> = inf | -inf | +inf | nan | -0 | 1e308 | -1e308 | 1e-300 | 1e400 | 1e17 | .5 | 5. \
        | 9007199254740993 | 0.30000000000000004 | 1e-5 | ''
    <float> = @6 <-10..10> | @6 <-99..99>.<0..99> | 0.1 | 0.2 | @2 <edge-float>

    // Lengths around the encodings' thresholds and the sizes of pages.
    <long> = @4 <filler:43..46> | @8 <filler:63..66> | @2 <filler:127..129> | @2 <filler:254..257> \
        | @2 <filler:1000..1003> | <filler:4095..4097> | <filler:8190..8194> | <filler:70000..70001>
    <odd> = '' | '\x00' | 'a\x00b' | '\xff\xfe' | 'a b' | '\x0d\x0a' | '\xc3\xa9'
    // A member or field. Most are from a small pool; <many> is the pool that large collections use.
    <many> = m<0..3000>
    <member> = @30 m<0..9> | @8 <many> | @8 <-3..9> | @2 <odd> | <edge-int> | <not-int> | <long>
    <value> = @10 v<0..99> | @8 <int> | @3 <float> | @2 <odd> | @2 <bytes:1..40> | <long>
    <glob> = * | m* | m? | *1* | *:<0..3> | 's*' | 'm[0-4]' | '*[^1]' | 'm\1' | '[' | '' | m<0..9>
    <timeout> = 0.001

    DEL <key> => both
    SET <string> <value> => both
    OBJECT ENCODING <key> => x2
    PEXPIREAT <key> <unix-millis> => rare both
    PEXPIRETIME <key> => rare both millis
    COPY <key> <key> REPLACE => rare
";

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Each is refused, or deletes at once, in any unit.
const PAST_OR_INVALID: &[i64] = &[0, -1, -100_000, i64::MIN];

fn time_to_live(draw: &mut Draw, unit_ms: u64) -> Vec<u8> {
    // A wide range, as the order of two almost equal relative deadlines would depend on timing.
    let far_ms = draw.rng.u64(2 * DAY_MS..2000 * DAY_MS);
    choose_time(draw, 0, far_ms, unit_ms)
}

fn deadline(draw: &mut Draw, unit_ms: u64) -> Vec<u8> {
    // Few values, so that equal deadlines meet, and one long past.
    let far_ms = match draw.rng.u64(..10) {
        0 => 1000,
        days => (draw.now_ms / DAY_MS + 2 + days) * DAY_MS + draw.rng.u64(..3) * 400,
    };
    choose_time(draw, draw.now_ms, far_ms, unit_ms)
}

fn choose_time(draw: &mut Draw, origin_ms: u64, far_ms: u64, unit_ms: u64) -> Vec<u8> {
    let rng = &mut draw.rng;
    let time = match rng.u32(..20) {
        0 | 1 => PAST_OR_INVALID[rng.usize(..PAST_OR_INVALID.len())],
        2 => i64::MAX,
        3..12 if draw.deadlines == Deadlines::NearToo => {
            let horizon_ms = if rng.bool() { 50 } else { 3000 };
            (origin_ms + rng.u64(1..horizon_ms)).div_ceil(unit_ms) as i64
        }
        _ => (far_ms / unit_ms) as i64,
    };
    time.to_string().into()
}
