//! A seeded generator of random commands, valid and invalid. It uses only std and fastrand, and no
//! `crate::` paths, because the crate's unit tests include it too.
//!
//! # Templates
//!
//! Each file in `families/` holds a text with one template or definition per line. `//` starts a
//! comment line, and a final `\` continues a line.
//!
//! ```text
//! <score> = @5 <-3..3> | <float> | '('<0..9>
//! ZADD <zset> [NX|XX] [CH] (<score> <member>)+ => x3
//! ZUNIONSTORE <zset> #<zset>+ [WEIGHTS <score>=]
//! SADD <set> m<0..5000>{200,1500} => rare ; SMEMBERS $1 => unordered
//! ```
//!
//! | Notation | Makes |
//! |---|---|
//! | `WORD`, `'a (\x00'` | That argument. Quote spaces, `()[]<|#`, and the empty argument |
//! | `<name>` | A key from that pool, or a placeholder: the family's, else another's or `common.rs`'s |
//! | `<-5..20>` | An integer in that range, ends included |
//! | `<bytes:1..9>`, `<filler:60..70>` | That many random bytes; that many times `x` |
//! | `f<0..9>` | Pieces without a space between them form one argument |
//! | `(a b|c)`, `[a b|c]` | One of the alternatives; one of them or, half the time, nothing |
//! | `(@9 a|b)` | `a` nine times as often as `b` |
//! | `<a>+`, `(a b)+`, `<a>{2,90}` | 1 to 4 repeats; 2 to 90 repeats |
//! | `#<a>+`, `#(a b){1,9}` | The number of repeats, then the repeats |
//! | `<a>=`, `(a b)=` | As many repeats as the latest `+` or `{}` made |
//! | `A ; B` | Two commands in a row. They are never mutated |
//! | `$1` | In a later command, that argument of the first (0 is its name) |
//! | `...` | As a command: up to four commands from other templates |
//! | `<name> = a | b c` | Defines a placeholder, which may make several arguments |
//!
//! What the notation cannot say goes in a function listed in [`Family::placeholders`].
//!
//! Tags follow a command after `=>`. These apply to the whole line:
//!
//! | Tag | Meaning |
//! |---|---|
//! | `x3`, `rare` | Three times, or a tenth, as frequent as an ordinary line |
//! | `fixed` | Never mutated, for a command that a lost argument would make unpredictable |
//! | `valkey` | Only Valkey has it, so it is left out of a run against Redis |
//! | `both` | Also sent to Valkey, to set the stage. That run has only these and the `valkey` lines |
//!
//! These say how the command's replies compare. The default is byte for byte, and so are errors.
//!
//! | Tag | Compares |
//! |---|---|
//! | `unordered`, `pairs` | Items, or pairs of items, in any order |
//! | `shape` | Types and lengths only, for random picks |
//! | `kind` | The outermost type only |
//! | `millis`, `seconds` | Integers that are not negative may be a few seconds apart |
//! | `approx` | Floats may differ in their last digits |
//! | `mask:idle,2` | Ignores the value after the label `idle`, and item 2 (from 0) of each row |
//! | `scan` | Follows the cursor from 0 to the end. Add `pairs` if it yields pairs |
//! | `pop` | For `SPOP`: by shape, and the peer is then made to lose the same members |
//! | `auto-id` | For `XADD`: an id that we took from the clock replaces the peer's first `*` |
//! | `blocks` | Exactly; marks a command that may wait. Its timeout must be `<timeout>`, or 1 ms |
//!
//! Where `*` cannot be replaced, make it predictable: `XADD <stream> 99999999999999-* a b ; XADD $1
//! IDMP p i * a b`. A template must not make a server allocate hundreds of megabytes, and should
//! take deadlines from `common.rs`, so that none passes during a run that asked for far ones.

#![allow(dead_code, reason = "each binary that includes this uses a part of it")]

mod common;
mod expand;
mod families;
mod mutate;
mod pattern;
mod template;

use std::collections::BTreeSet;

use expand::Vocabulary;
use fastrand::Rng;
use template::{Step, Template};

pub type Args = Vec<Vec<u8>>;

/// Makes one argument.
pub type Placeholder = fn(&mut Draw) -> Vec<u8>;

/// One in this many commands is mutated, which mostly makes it invalid.
const MUTATION_ODDS: u32 = 10;

pub struct Family {
    pub name: &'static str,
    /// Each names a small pool of keys, and the placeholder that draws from it.
    pub keys: &'static [&'static str],
    pub templates: &'static str,
    pub placeholders: &'static [(&'static str, Placeholder)],
}

/// What a placeholder may depend on.
pub struct Draw {
    pub rng: Rng,
    pub now_ms: u64,
    pub deadlines: Deadlines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlines {
    /// Deadlines are long past or over a day away, so replies do not depend on timing.
    Far,
    /// Others are milliseconds or seconds away.
    NearToo,
}

/// Whose commands to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
    Any,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub args: Args,
    pub rule: Rule,
    /// The line it came from.
    pub template: &'static str,
}

/// How two servers' replies to a command compare. The module header explains each tag.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// Runs of this many items may come in any order.
    pub unordered_width: Option<usize>,
    pub precision: Precision,
    pub masks: Vec<&'static str>,
    pub procedure: Procedure,
    pub blocks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Exact,
    Approx,
    Millis,
    Seconds,
    Shape,
    Kind,
}

/// What it takes to keep a peer in step, beyond sending it the same command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Procedure {
    #[default]
    Same,
    Scan,
    Pop,
    AutoId,
}

pub struct Workload {
    draw: Draw,
    vocabulary: Vocabulary,
    /// The templates of each family. Families are picked evenly, however many lines they have.
    families: Vec<Vec<Template>>,
}

/// The names that [`Workload::of`] takes.
pub fn family_names() -> Vec<&'static str> {
    families::ALL.iter().map(|family| family.name).collect()
}

impl Workload {
    /// Commands of every family and both dialects.
    pub fn new(seed: u64, deadlines: Deadlines) -> Self {
        Self::of(&family_names(), Dialect::Any, seed, deadlines)
    }

    /// Commands of the named families, with a few key commands among them.
    pub fn of(names: &[&str], dialect: Dialect, seed: u64, deadlines: Deadlines) -> Self {
        let chosen: Vec<_> = names.iter().map(|name| families::named(name)).collect();
        let templates = |family: &&'static Family| {
            let mut templates = template::templates_of(family);
            templates.extend(template::templates_of(&common::FAMILY));
            templates.retain(|template| template.suits(dialect));
            templates
        };
        Self {
            draw: Draw { rng: Rng::with_seed(seed), now_ms: 0, deadlines },
            vocabulary: Vocabulary::new(&chosen),
            families: chosen.iter().map(templates).collect(),
        }
    }

    /// Whether any template is for Valkey alone.
    pub fn has_valkey_commands(&self) -> bool {
        self.families.iter().flatten().any(|template| !template.suits(Dialect::Redis))
    }

    /// The names of the commands that it can make, in lower case.
    pub fn command_names(&self) -> BTreeSet<String> {
        let steps = self.families.iter().flatten().flat_map(|template| &template.steps);
        let names = steps.flat_map(|step| match step {
            Step::Command(pattern, _) => pattern.first_words(),
            Step::Others => Vec::new(),
        });
        names.map(|name| String::from_utf8_lossy(name).to_lowercase()).collect()
    }

    /// The commands of about `count` templates, none of which waits or empties a database.
    pub fn filling(&mut self, count: usize, now_ms: u64) -> Vec<Command> {
        let is_unfit = |it: &Command| it.rule.blocks || it.template.contains("FLUSH");
        let templates = std::iter::repeat_with(|| self.next(now_ms)).take(count);
        templates.filter(|commands| !commands.iter().any(is_unfit)).flatten().collect()
    }

    /// The commands of one template. They leave a connection in database 0, outside a transaction.
    pub fn next(&mut self, now_ms: u64) -> Vec<Command> {
        self.draw.now_ms = now_ms;
        let mut commands = Vec::new();
        let template = pick(&self.families, &mut self.draw.rng, |_| true);
        emit(template, &self.families, &self.vocabulary, &mut self.draw, &mut commands);
        commands
    }
}

fn pick<'a>(
    families: &'a [Vec<Template>],
    rng: &mut Rng,
    allowed: fn(&Template) -> bool,
) -> &'a Template {
    let family = &families[rng.usize(..families.len())];
    let weight = |template: &Template| if allowed(template) { template.weight } else { 0 };
    expand::weighted(rng, family, weight)
}

fn emit(
    template: &Template,
    families: &[Vec<Template>],
    vocabulary: &Vocabulary,
    draw: &mut Draw,
    commands: &mut Vec<Command>,
) {
    let mut first = Args::new();
    for step in &template.steps {
        let Step::Command(pattern, rule) = step else {
            for _ in 0..draw.rng.usize(..=4) {
                let other = pick(families, &mut draw.rng, Template::fits_in_a_transaction);
                emit(other, families, vocabulary, draw, commands);
            }
            continue;
        };
        let mut args = vocabulary.expand(pattern, template.family, &first, draw);
        if template.is_mutable() && draw.rng.u32(..MUTATION_ODDS) == 0 {
            mutate::mutate(&mut args, &mut draw.rng);
        }
        if first.is_empty() {
            first.clone_from(&args);
        }
        commands.push(Command { args, rule: rule.clone(), template: template.line });
    }
}
