//! Reads `cases.txt`, whose head explains its syntax.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::load::CONNECTIONS;
use crate::replies::Tolerated;
use crate::request::ROUND_SEPARATOR;
use crate::support::Reply;
use crate::throughput::PIPELINE;

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/sweep/cases.txt");

#[derive(Default)]
pub struct Table {
    pub groups: Vec<Group>,
    untimed: Vec<String>,
}

/// Cases that share their servers and their data.
#[derive(Default)]
pub struct Group {
    pub title: String,
    pub settings: Vec<(String, String)>,
    pub uses_tls: bool,
    pub has_io_threads: bool,
    pub window: Option<Duration>,
    /// Rounds that load the data, each with its number of items.
    pub fills: Vec<(String, u32)>,
    pub cases: Vec<Case>,
}

pub struct Case {
    /// As the table has it, with its repetitions not written out.
    pub text: String,
    pub round: String,
    pub items: u32,
    pub connections: usize,
    pub pipeline: usize,
    pub tolerated: Tolerated,
}

pub fn read() -> Table {
    let text = std::fs::read_to_string(PATH).expect("the table of cases");
    let (mut table, mut items, mut shapes) = (Table::default(), 1, Vec::new());
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let number = |text: &str| text.parse::<usize>().unwrap_or_else(|_| panic!("bad: {line}"));
        if word == "untimed" {
            table.untimed.extend(rest.split(' ').map(str::to_lowercase));
            continue;
        }
        if word == "==" {
            table.groups.push(Group { title: rest.into(), ..Group::default() });
            shapes = vec![(CONNECTIONS, PIPELINE), (CONNECTIONS, 1)];
            continue;
        }
        let group = table.groups.last_mut().expect("a group's title comes first");
        match word {
            "items" => items = number(rest) as u32,
            "fill" => group.fills.push((written_out(rest), items)),
            "once" => group.fills.push((written_out(rest), 1)),
            "tls" => group.uses_tls = true,
            "io-threads" => group.has_io_threads = true,
            "window-ms" => group.window = Some(Duration::from_millis(number(rest) as u64)),
            "set" => group.settings.extend(rest.split_once(' ').map(|(a, b)| (a.into(), b.into()))),
            "shapes" => {
                let pairs = rest.split(' ').filter_map(|shape| shape.split_once('x'));
                shapes = pairs.map(|(a, b)| (number(a), number(b))).collect();
            }
            _ => {
                let (tolerated, text) = if word == "null" {
                    (Tolerated::Nulls, rest)
                } else {
                    (Tolerated::Nothing, line)
                };
                group.cases.extend(shapes.iter().map(|&(connections, pipeline)| {
                    let (text, round) = (text.into(), written_out(text));
                    Case { text, round, items, connections, pipeline, tolerated }
                }));
            }
        }
    }
    table
}

/// Turns `2*'f# v'` into `f0 v f1 v`.
fn written_out(text: &str) -> String {
    let Some((head, rest)) = text.split_once("*'") else { return text.into() };
    let (head, count) = head.rsplit_once(' ').expect("a command before a repetition");
    let (body, tail) = rest.split_once('\'').expect("a closing quote");
    let copies =
        (0..count.parse().expect("a count")).map(|n: u32| body.replace('#', &n.to_string()));
    format!("{head} {}{}", copies.collect::<Vec<_>>().join(" "), written_out(tail))
}

impl Case {
    /// In lower case.
    fn command_names(&self) -> impl Iterator<Item = String> {
        self.text
            .split(ROUND_SEPARATOR)
            .filter_map(|it| it.split(' ').next())
            .map(str::to_lowercase)
    }

    pub fn name(&self) -> String {
        format!("{} @{}x{}", self.text, self.connections, self.pipeline)
    }
}

impl Table {
    /// The commands in a reply to `COMMAND LIST` that the table neither times nor excuses.
    pub fn uncovered(&self, commands: &[Reply]) -> Vec<String> {
        let cases = self.groups.iter().flat_map(|group| &group.cases);
        let known: BTreeSet<_> =
            cases.flat_map(Case::command_names).chain(self.untimed.iter().cloned()).collect();
        let names = commands.iter().map(Reply::text);
        names.filter(|name| !name.contains('|') && !known.contains(name)).collect()
    }
}
