//! Turns a pattern into arguments.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::pattern::Pattern;
use super::{Args, Draw, Family, Placeholder, common, families, template};

/// Few, so that commands meet on the same keys.
const KEYS_PER_POOL: u32 = 4;

/// One in this many keys comes from any pool, and so is likely to be of the wrong type.
const STRAY_KEY_ODDS: u32 = 25;

enum Meaning {
    Pool(&'static str),
    AnyKey,
    Pattern(Pattern),
    Function(Placeholder),
}

pub struct Vocabulary {
    /// For each name, the families that define it and what they mean by it.
    names: BTreeMap<&'static str, Vec<(&'static str, Meaning)>>,
    /// The pools that `<key>` draws from.
    pools: Vec<&'static str>,
}

impl Vocabulary {
    pub fn new(chosen: &[&'static Family]) -> Self {
        let mut names = BTreeMap::from([("key", vec![(common::FAMILY.name, Meaning::AnyKey)])]);
        for family in [&common::FAMILY].into_iter().chain(families::ALL) {
            let mut define =
                |name, meaning| names.entry(name).or_default().push((family.name, meaning));
            for pool in family.keys {
                define(*pool, Meaning::Pool(pool));
            }
            for (name, function) in family.placeholders {
                define(*name, Meaning::Function(*function));
            }
            for (name, pattern) in template::definitions_of(family) {
                define(name, Meaning::Pattern(pattern));
            }
        }
        let pools = chosen.iter().flat_map(|family| family.keys).chain(common::FAMILY.keys);
        Self { names, pools: pools.copied().collect() }
    }

    /// `first` is the template's first command, if this is a later one.
    pub fn expand(&self, pattern: &Pattern, family: &str, first: &Args, draw: &mut Draw) -> Args {
        let mut expansion =
            Expansion { vocabulary: self, family, first, draw, repeats: 1, args: Args::new() };
        expansion.add(pattern);
        expansion.args
    }
}

struct Expansion<'a> {
    vocabulary: &'a Vocabulary,
    family: &'a str,
    first: &'a Args,
    draw: &'a mut Draw,
    /// What the latest repeat came to.
    repeats: usize,
    args: Args,
}

impl Expansion<'_> {
    fn add(&mut self, pattern: &Pattern) {
        let rng = &mut self.draw.rng;
        match pattern {
            Pattern::Literal(bytes) => self.args.push(bytes.clone()),
            Pattern::Named(name) => self.add_named(name),
            Pattern::Integer(range) => self.args.push(rng.i64(range.clone()).to_string().into()),
            Pattern::Filler(length) => self.args.push(vec![b'x'; rng.usize(length.clone())]),
            Pattern::Bytes(length) => {
                let mut bytes = vec![0; rng.usize(length.clone())];
                rng.fill(&mut bytes);
                self.args.push(bytes);
            }
            Pattern::Earlier(index) => self.args.push(self.first[*index].clone()),
            Pattern::Word(pieces) => self.add_glued(pieces),
            Pattern::Sequence(items) => items.iter().for_each(|item| self.add(item)),
            Pattern::Choice(options) => {
                let (_, option) = weighted(rng, options, |(weight, _)| *weight);
                self.add(option);
            }
            Pattern::Repeat { body, times, counted } => {
                let repeats = times.clone().map_or(self.repeats, |times| rng.usize(times));
                if *counted {
                    self.args.push(repeats.to_string().into());
                }
                (0..repeats).for_each(|_| self.add(body));
                self.repeats = repeats;
            }
        }
    }

    fn add_glued(&mut self, pieces: &[Pattern]) {
        let start = self.args.len();
        pieces.iter().for_each(|piece| self.add(piece));
        if pieces.len() > 1 {
            let word = self.args.split_off(start).concat();
            self.args.push(word);
        }
    }

    fn add_named(&mut self, name: &str) {
        let vocabulary = self.vocabulary;
        let Some(meanings) = vocabulary.names.get(name) else {
            panic!("the family {} uses <{name}>, which nothing defines", self.family)
        };
        let own = meanings.iter().find(|(family, _)| *family == self.family);
        let (owner, meaning) = own.unwrap_or(&meanings[0]);
        let rng = &mut self.draw.rng;
        let pool = match meaning {
            Meaning::Function(function) => return self.args.push(function(self.draw)),
            Meaning::Pattern(pattern) => {
                // The names within a definition mean what they do where it was written.
                let user = std::mem::replace(&mut self.family, owner);
                self.add(pattern);
                self.family = user;
                return;
            }
            Meaning::Pool(pool) if rng.u32(..STRAY_KEY_ODDS) != 0 => pool,
            _ => &vocabulary.pools[rng.usize(..vocabulary.pools.len())],
        };
        self.args.push(format!("{pool}:{}", rng.u32(..KEYS_PER_POOL)).into());
    }
}

pub fn weighted<'a, T>(rng: &mut Rng, options: &'a [T], weight: impl Fn(&T) -> u32) -> &'a T {
    let ticket = rng.u32(..options.iter().map(&weight).sum::<u32>());
    let mut passed = 0;
    let found = options.iter().find(|option| {
        passed += weight(option);
        ticket < passed
    });
    found.expect("the ticket is below the total weight")
}
