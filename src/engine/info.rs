//! Collects the fields of INFO, which the engine and its host both contribute to.

use std::fmt::{Display, Write};

#[derive(Clone, Copy, Debug)]
pub enum Section {
    Server,
    Clients,
    Memory,
    Persistence,
    Stats,
    Replication,
    Cpu,
    Commandstats,
    Errorstats,
    Latencystats,
    Cluster,
    Keyspace,
}

const TITLES: [&str; 12] = [
    "Server",
    "Clients",
    "Memory",
    "Persistence",
    "Stats",
    "Replication",
    "CPU",
    "Commandstats",
    "Errorstats",
    "Latencystats",
    "Cluster",
    "Keyspace",
];

/// These are long, and so not in the default choice.
const ON_REQUEST: [&str; 2] = ["Commandstats", "Latencystats"];

pub struct Info {
    /// `None` for a section that was not asked for.
    sections: [Option<String>; TITLES.len()],
}

/// Appends fields to one section.
pub struct Fields<'a>(&'a mut String);

impl Info {
    pub fn new(wanted: &[&[u8]]) -> Self {
        let asked = |name: &str| wanted.iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
        let (all, default) =
            (asked("all") || asked("everything"), wanted.is_empty() || asked("default"));
        let is_wanted = |title| all || asked(title) || (default && !ON_REQUEST.contains(&title));
        let start = |title| String::with_capacity(1024) + "# " + title + "\r\n";
        Self { sections: TITLES.map(|title| is_wanted(title).then(|| start(title))) }
    }

    /// `None` if the section was not asked for, so that its figures need not be gathered.
    pub fn section(&mut self, section: Section) -> Option<Fields<'_>> {
        self.sections[section as usize].as_mut().map(Fields)
    }

    pub fn into_text(self) -> String {
        self.sections.into_iter().flatten().collect::<Vec<_>>().join("\r\n")
    }
}

impl Fields<'_> {
    pub fn add(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        let start = self.0.len();
        write!(self.0, "{name}:{value}").expect("a string takes any text");
        if memchr::memchr2(b'\r', b'\n', &self.0.as_bytes()[start..]).is_some() {
            let line = self.0.split_off(start);
            self.0.push_str(&line.replace(['\r', '\n'], " "));
        }
        self.0.push_str("\r\n");
        self
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.add(name, u8::from(value))
    }

    /// A size, and its `_human` twin.
    pub fn bytes(&mut self, name: &str, bytes: usize) -> &mut Self {
        let power = (bytes.max(1).ilog2() / 10).min(4);
        let scaled = bytes as f64 / 1024f64.powi(power as i32);
        let (unit, decimals) =
            (["B", "K", "M", "G", "T"][power as usize], if power == 0 { 0 } else { 2 });
        self.add(name, bytes)
            .add(format_args!("{name}_human"), format_args!("{scaled:.decimals$}{unit}"))
    }
}
