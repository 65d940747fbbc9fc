//! Damages a command in the ways that a careless caller would.

use fastrand::Rng;

use super::Args;

/// None of these is a valid integer, so none becomes a near deadline, a huge count or a long wait.
const JUNK: &[&[u8]] = &[
    b"",
    b"junk",
    b"0.001",
    b"nan",
    b"1x",
    b"1 ",
    b"--1",
    b"99999999999999999999",
    b"-99999999999999999999",
];

pub fn mutate(args: &mut Args, rng: &mut Rng) {
    let junk = JUNK[rng.usize(..JUNK.len())].to_vec();
    if args.len() == 1 {
        return args.push(junk);
    }
    let position = rng.usize(1..args.len());
    match rng.u32(..8) {
        0 => drop(args.remove(position)),
        1 => args.truncate(position),
        2 => args.push(junk),
        3 => args.insert(position, junk),
        4 => args.insert(position, args[position].clone()),
        5 => args.iter_mut().for_each(|arg| arg.make_ascii_lowercase()),
        _ => args[position] = junk,
    }
}
