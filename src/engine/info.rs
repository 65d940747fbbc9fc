//! Collects the fields of INFO, which the engine and its host both contribute to.

use std::fmt::{self, Write};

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

/// A name or value in INFO or CLIENT LIST. These have hundreds, for which `Display` is too slow.
pub trait FieldText {
    /// Whether it can hold a line break.
    const IS_FREE: bool = true;

    fn append_to(&self, out: &mut String);
}

impl FieldText for str {
    #[inline]
    fn append_to(&self, out: &mut String) {
        out.push_str(self);
    }
}

impl FieldText for String {
    fn append_to(&self, out: &mut String) {
        out.push_str(self);
    }
}

impl FieldText for fmt::Arguments<'_> {
    fn append_to(&self, out: &mut String) {
        out.write_fmt(*self).expect("a string takes any text");
    }
}

impl<T: FieldText + ?Sized> FieldText for &T {
    const IS_FREE: bool = T::IS_FREE;

    #[inline]
    fn append_to(&self, out: &mut String) {
        T::append_to(self, out);
    }
}

macro_rules! integer_texts {
    ($($integer:ty),*) => {$(
        impl FieldText for $integer {
            const IS_FREE: bool = false;

            fn append_to(&self, out: &mut String) {
                match *self {
                    digit @ 0..10 => out.push((b'0' + digit as u8).into()),
                    number => out.push_str(itoa::Buffer::new().format(number)),
                }
            }
        }
    )*};
}

integer_texts!(u16, u32, u64, u128, usize, i32, i64, i128);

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
    /// Line breaks in the value become spaces.
    #[inline]
    pub fn add<V: FieldText>(&mut self, name: impl FieldText, value: V) -> &mut Self {
        name.append_to(self.0);
        self.0.push(':');
        let start = self.0.len();
        value.append_to(self.0);
        if V::IS_FREE && self.0.as_bytes()[start..].iter().any(|byte| matches!(byte, b'\r' | b'\n'))
        {
            let text = self.0.split_off(start);
            self.0.push_str(&text.replace(['\r', '\n'], " "));
        }
        self.0.push_str("\r\n");
        self
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.add(name, u32::from(value))
    }

    /// A size, and its `_human` twin.
    pub fn bytes(&mut self, name: &str, bytes: usize) -> &mut Self {
        self.add(name, bytes).0.push_str(name);
        let power = (bytes.max(1).ilog2() / 10).min(4);
        let Some(unit) = power.checked_sub(1).map(|index| ["K", "M", "G", "T"][index as usize])
        else {
            return self.add("_human", format_args!("{bytes}B"));
        };
        let hundredths = (bytes as f64 * 100.0 / (1u64 << (10 * power)) as f64 + 0.5) as u64;
        self.add("_human", format_args!("{}.{:02}{unit}", hundredths / 100, hundredths % 100))
    }
}
