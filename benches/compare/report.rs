//! Figures, their targets, and how they are printed.

use crate::PROGRAMS;
use crate::support::Program;

#[derive(Clone, Copy)]
pub struct Figure {
    pub name: &'static str,
    pub title: &'static str,
    unit: Unit,
    target: Target,
}

/// More is better of a rate, and less of everything else.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    Percent,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// This many times better than the better peer.
    Lead(f64),
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub const fn new(name: &'static str, title: &'static str, unit: Unit, target: Target) -> Self {
        Self { name, title, unit, target }
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::PerSecond if value >= 1e6 => format!("{:.2}M/s", value / 1e6),
            Self::PerSecond => format!("{:.1}k/s", value / 1e3),
            Self::Seconds if value >= 1.0 => format!("{value:.2} s"),
            Self::Seconds => format!("{:.1} ms", value * 1e3),
            Self::Bytes if value >= 1e5 => format!("{:.1} MB", value / 1e6),
            Self::Bytes => format!("{value:.1} B"),
            Self::Percent => format!("{value:.1}%"),
        }
    }
}

#[derive(Default)]
pub struct Report {
    values: Vec<(&'static str, Program, f64)>,
    failed: Vec<(&'static str, Program)>,
    rows: Vec<String>,
}

impl Report {
    pub fn record(&mut self, figure: &Figure, program: Program, value: f64, detail: &str) {
        println!(
            "{:24} {:8} {:>10}  {detail}",
            figure.name,
            program.name(),
            figure.unit.show(value)
        );
        self.values.push((figure.name, program, value));
    }

    /// Notes that a server's run broke off. A value from before that stands.
    pub fn fail(&mut self, figure: &Figure, program: Program) {
        if self.value(figure, program).is_none() {
            self.failed.push((figure.name, program));
        }
    }

    fn value(&self, figure: &Figure, program: Program) -> Option<f64> {
        let found = self.values.iter().find(|it| (it.0, it.1) == (figure.name, program));
        found.map(|&(.., value)| value)
    }

    /// Prints a figure's verdict, once every server has been measured, and returns its lead.
    pub fn finish(&mut self, figure: &Figure) -> Option<f64> {
        let values = PROGRAMS.map(|program| self.value(figure, program));
        let has_failed = |program| self.failed.contains(&(figure.name, program));
        let [ours, peers @ ..] = values;
        let lead_over = |peer: f64| {
            ours.map(|ours| if figure.unit == Unit::PerSecond { ours / peer } else { peer / ours })
        };
        let lead = peers.into_iter().flatten().filter_map(lead_over).reduce(f64::min);
        // The peer that failed may be the better one.
        let lead = lead.filter(|_| !PROGRAMS.into_iter().any(has_failed));
        let (target, met) = match figure.target {
            Target::Lead(target) => (format!("{target}x"), lead.map(|lead| lead >= target)),
            Target::AtLeast(limit) => {
                (format!("at least {}", figure.unit.show(limit)), ours.map(|ours| ours >= limit))
            }
            Target::AtMost(limit) => {
                (format!("at most {}", figure.unit.show(limit)), ours.map(|ours| ours <= limit))
            }
        };
        let cells = PROGRAMS.map(|program| match self.value(figure, program) {
            Some(value) => figure.unit.show(value),
            None if has_failed(program) => "failed".into(),
            None => "-".into(),
        });
        self.add_row(figure.title, &cells.join(" | "), lead, &target, met);
        lead
    }

    pub fn add_mean(&mut self, title: &str, leads: &[f64], target: f64) {
        let mean = leads.iter().product::<f64>().powf(1.0 / leads.len() as f64);
        self.add_row(title, "- | - | -", Some(mean), &format!("{target}x"), Some(mean >= target));
    }

    fn add_row(
        &mut self,
        title: &str,
        cells: &str,
        lead: Option<f64>,
        target: &str,
        met: Option<bool>,
    ) {
        let lead =
            lead.filter(|lead| lead.is_finite()).map_or("-".into(), |lead| format!("{lead:.2}x"));
        let met = met.map_or("-", |met| if met { "yes" } else { "**no**" });
        println!("  => {title}: lead {lead}, target {target}, met: {met}");
        self.rows.push(format!("| {title} | {cells} | {lead} | {target} | {met} |"));
    }

    pub fn table(&self) -> String {
        let head = "| Figure | Perdure | Redis 8.8 | Valkey 9.1 | Lead | Target | Met |";
        format!("{head}\n|---|--:|--:|--:|--:|--:|---|\n{}", self.rows.join("\n"))
    }
}
