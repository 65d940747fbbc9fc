//! The sweep's results: a line for each case, and a summary in Markdown.

use std::fmt::Write;
use std::fs;

use serde::{Deserialize, Serialize};

use super::Options;
use crate::PROGRAMS;
use crate::support::Program;

/// The summary shows at least this many of the lowest leads.
const WORST_SHOWN: usize = 15;

/// A case is bound by the kernel if that takes this share of Perdure's processor time.
const KERNEL_BOUND: f64 = 0.5;

/// One server on one case. Times and sizes are for one request, or one run of a tool.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub kernel_share: Option<f64>,
    /// Under the engine's lock, which only Perdure has.
    pub locked_seconds: Option<f64>,
    /// How busy the load generator was.
    pub load_share: Option<f64>,
    pub reply_bytes: Option<f64>,
    pub rewrites: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    group: String,
    case: String,
    is_pipelined: bool,
    /// In the order of `PROGRAMS`.
    servers: [Option<Measured>; 3],
}

impl Measured {
    fn cost(self, by_cpu: bool) -> f64 {
        self.cpu_seconds.filter(|_| by_cpu).unwrap_or(self.seconds)
    }
}

impl Row {
    pub fn new(group: &str, case: String, is_pipelined: bool) -> Self {
        Self { group: group.into(), case, is_pipelined, servers: [None; 3] }
    }

    /// Keeps the faster, if a program is measured with several settings.
    pub fn offer(&mut self, program: Program, measured: Measured) {
        let index = PROGRAMS.iter().position(|&it| it == program).expect("a compared program");
        if self.servers[index].is_none_or(|known| measured.seconds < known.seconds) {
            self.servers[index] = Some(measured);
        }
    }

    /// How many times faster Perdure is than the better peer.
    pub fn lead(&self, by_cpu: bool) -> Option<f64> {
        let [ours, peers @ ..] = self.servers.map(|it| it.map(|it| it.cost(by_cpu)));
        Some(peers.into_iter().flatten().reduce(f64::min)? / ours?)
    }

    /// The lead, each server's time, and Perdure's kernel share and time under the lock.
    fn cells(&self, by_cpu: bool) -> [String; 6] {
        let [a, b, c] = self.servers.map(|it| time(it.map(|it| it.cost(by_cpu))));
        let ours = self.servers[0].unwrap_or_default();
        [times(self.lead(by_cpu)), a, b, c, percent(ours.kernel_share), time(ours.locked_seconds)]
    }

    fn line(&self, by_cpu: bool) -> String {
        let cells = self.cells(by_cpu).map(|cell| format!("{cell:>9}")).concat();
        let ours = self.servers[0].unwrap_or_default();
        let reply = ours.reply_bytes.map_or("-".into(), |bytes| format!("{bytes:.0}"));
        let (load, mut line) = (percent(ours.load_share), String::new());
        let _ = write!(line, "{cells}{load:>6}{reply:>9}  {}: {}", self.group, self.case);
        if ours.rewrites > 0 {
            let _ = write!(
                line,
                " rewrites {:?}",
                self.servers.map(|it| it.map_or(0, |it| it.rewrites))
            );
        }
        line
    }
}

const LINE_HEAD: &str =
    "     lead  perdure    redis   valkey   kernel   locked  load    reply  case";

pub struct Results<'a> {
    options: &'a Options,
    rows: Vec<Row>,
}

impl<'a> Results<'a> {
    pub fn open(options: &'a Options) -> Self {
        let stored = options.results.as_ref().and_then(|path| fs::read(path).ok());
        let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).expect("a file of results");
        Self { options, rows: stored.map(parse).unwrap_or_default() }
    }

    /// A server that was not measured keeps its earlier result.
    pub fn add(&mut self, mut row: Row) {
        let earlier =
            self.rows.iter_mut().find(|it| (&it.group, &it.case) == (&row.group, &row.case));
        if let Some(earlier) = &earlier {
            row.servers = std::array::from_fn(|at| row.servers[at].or(earlier.servers[at]));
        }
        eprintln!("{}", row.line(self.options.by_cpu));
        match earlier {
            Some(earlier) => *earlier = row,
            None => self.rows.push(row),
        }
    }

    pub fn report(&self) {
        if let Some(path) = &self.options.results {
            fs::write(path, serde_json::to_vec(&self.rows).expect("plain data")).expect("a file");
        }
        let by_cpu = self.options.by_cpu;
        let lead = |row: &Row| row.lead(by_cpu).unwrap_or(f64::INFINITY);
        let mut sorted: Vec<_> = self.rows.iter().collect();
        sorted.sort_by(|a, b| lead(a).total_cmp(&lead(b)));
        println!("{LINE_HEAD}");
        sorted.iter().for_each(|row| println!("{}", row.line(by_cpu)));

        let lost = sorted.iter().filter(|row| lead(row) < 1.0).count();
        let means = self.means();
        println!("\n{means}");
        let mut summary = format!(
            "{means}\nA peer is faster in {lost} of {} cases. The lowest leads:\n\n\
             | Group | Case | Lead | Perdure | Redis 8.8 | Valkey 9.1 | Kernel | Locked |\n\
             |---|---|--:|--:|--:|--:|--:|--:|\n",
            sorted.len()
        );
        for row in sorted.iter().take(lost.max(WORST_SHOWN)) {
            let cells = row.cells(by_cpu).join(" | ");
            let _ = writeln!(summary, "| {} | `{}` | {cells} |", row.group, row.case);
        }
        fs::write(&self.options.summary, summary).expect("a file for the summary");
    }

    /// Geometric means, by group and of everything.
    fn means(&self) -> String {
        let mut groups: Vec<_> = self.rows.iter().map(|row| Some(row.group.as_str())).collect();
        groups.dedup();
        let mut table = String::from(
            "| Group | Cases | Lead, pipelined | Of those, not bound by the kernel | Lead, others | Lowest | Kernel, pipelined | Locked, pipelined |\n\
             |---|--:|--:|--:|--:|--:|--:|--:|\n",
        );
        for group in groups.into_iter().chain([None]) {
            let rows = self.rows.iter().filter(|row| group.is_none_or(|it| it == row.group));
            let (pipelined, others): (Vec<_>, Vec<_>) =
                rows.clone().partition(|it| it.is_pipelined);
            let lead = |row: &Row| row.lead(self.options.by_cpu);
            let mean_lead = |rows: &[&Row]| geometric_mean(rows.iter().filter_map(|it| lead(it)));
            let ours = pipelined.iter().filter_map(|row| row.servers[0]);
            let mut unbound = pipelined.clone();
            unbound
                .retain(|row| row.servers[0].and_then(|it| it.kernel_share) < Some(KERNEL_BOUND));
            let cells = [
                rows.clone().count().to_string(),
                times(mean_lead(&pipelined)),
                format!("{} ({})", times(mean_lead(&unbound)), unbound.len()),
                times(mean_lead(&others)),
                times(rows.filter_map(lead).reduce(f64::min)),
                percent(mean(ours.clone().filter_map(|it| it.kernel_share))),
                time(geometric_mean(ours.filter_map(|it| it.locked_seconds))),
            ];
            let _ = writeln!(table, "| {} | {} |", group.unwrap_or("**All**"), cells.join(" | "));
        }
        table
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    mean(values.filter(|&value| value > 0.0).map(f64::ln)).map(f64::exp)
}

fn times(lead: Option<f64>) -> String {
    lead.map_or("-".into(), |lead| format!("{lead:.2}x"))
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.0}%", share * 100.0))
}

fn time(seconds: Option<f64>) -> String {
    match seconds {
        None => "-".into(),
        Some(seconds @ ..1e-5) => format!("{:.0} ns", seconds * 1e9),
        Some(seconds @ ..1e-2) => format!("{:.0} µs", seconds * 1e6),
        Some(seconds) => format!("{:.0} ms", seconds * 1e3),
    }
}
