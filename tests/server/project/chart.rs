//! Draws the README's chart and headline ratios from the table that `compare` prints, as
//! `docs/benchmarks.md` holds it. After new figures: `UPDATE_DOCS=1 cargo test --test server the_chart`.

use std::fmt::Write;
use std::path::Path;

use super::{ROOT, read};

const CHART: &str = "docs/leads.svg";
/// The README's generated sentence stands between these.
const MARKS: [&str; 2] = ["<!-- leads -->\n", "\n<!-- /leads -->"];

/// Each figure's title in the table, and its label. Any figure at which a peer wins is drawn too.
const DRAWN: [(&str, &str); 13] = [
    ("SET, pipeline 16", "SET, pipelined, synced"),
    ("GET, pipeline 16", "GET, pipelined"),
    ("SET, no pipeline", "SET, not pipelined, synced"),
    ("HSET on small hashes, pipeline 16", "HSET, pipelined, synced"),
    ("ZINCRBY on a large sorted set, pipeline 16", "ZINCRBY, pipelined, synced"),
    ("XADD MAXLEN ~, pipeline 16", "XADD, pipelined, synced"),
    ("Sliding-window limiter script, pipeline 16", "Lua script, pipelined, synced"),
    ("Save of 10M keys: time", "Saving 10M keys"),
    ("Restart from that snapshot", "Restarting with 10M keys"),
    ("Replay of 10M logged writes", "Replaying 10M writes"),
    ("Full sync of 5M keys", "Full sync of 5M keys"),
    ("Backup of 10M keys", "Backing up 10M keys"),
    ("Memory per item, geometric mean of the leads", "Memory per item"),
];
/// The places in `DRAWN` of those that the sentence gives, and its words for them.
const HEADLINES: [(usize, &str); 5] = [
    (0, "pipelined `SET` with a sync before each reply"),
    (1, "pipelined `GET`"),
    (7, "saving"),
    (8, "restarting"),
    (12, "memory per item"),
];

const WIDTH: f64 = 760.0;
const ROW_HEIGHT: f64 = 24.0;
const TOP: f64 = 66.0;
/// Where the labels end, and the bars' room starts and ends.
const LABELS_END: f64 = 250.0;
const PLOT: [f64; 2] = [310.0, 700.0];

/// The title and the lead of each row, in every table that has such columns.
fn leads_in(page: &str) -> Vec<(&str, f64)> {
    let (mut column, mut leads) = (None, Vec::new());
    for line in page.lines() {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        match cells[..] {
            ["", "Figure", ..] => column = cells.iter().position(|it| *it == "Lead"),
            ["", title, _, ..] => {
                let lead = column.and_then(|it| cells.get(it)?.strip_suffix('x')?.parse().ok());
                leads.extend(lead.map(|lead: f64| (title, lead)));
            }
            _ => column = None,
        }
    }
    leads
}

fn shown(lead: f64) -> String {
    let decimals = if lead < 1.0 { 2 } else { usize::from(lead < 9.95) };
    format!("{lead:.decimals$}x")
}

/// Bars that start at 1x, on a logarithmic scale. It has a background of its own, to suit any page.
fn draw(bars: &[(&str, f64)]) -> Result<String, std::fmt::Error> {
    // The table rounds the smallest leads to zero.
    let doublings = |lead: f64| lead.max(0.005).log2();
    let least = bars.iter().map(|it| doublings(it.1)).fold(0.0, f64::min);
    let most = bars.iter().map(|it| doublings(it.1)).fold(1.0, f64::max);
    let x_of = |lead| PLOT[0] + (PLOT[1] - PLOT[0]) * (doublings(lead) - least) / (most - least);
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let (height, even) = (bottom + 34.0, x_of(1.0));
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<rect x="0.5" y="0.5" width="{}" height="{}" rx="8" fill="#f6f8fa" stroke="#afb8c1"/>
<text x="20" y="28" font-size="16" font-weight="bold">Perdure's lead over the better of Redis and Valkey</text>
<text x="20" y="48" fill="#57606a">Right of 1x, Perdure is faster or smaller. The scale is logarithmic.</text>
"##,
        WIDTH - 1.0,
        height - 1.0
    );
    for power in least.ceil() as i32..=most.floor() as i32 {
        let (x, y) = (x_of(2f64.powi(power)), bottom + 18.0);
        let label = format!("{}{}x", if power < 0 { "1/" } else { "" }, 1u64 << power.abs());
        let stroke = if power == 0 { "#57606a" } else { "#d8dee4" };
        writeln!(
            svg,
            r#"<line x1="{x:.1}" y1="{TOP}" x2="{x:.1}" y2="{bottom}" stroke="{stroke}"/>"#
        )?;
        writeln!(
            svg,
            r##"<text x="{x:.1}" y="{y}" text-anchor="middle" font-size="11" fill="#57606a">{label}</text>"##
        )?;
    }
    for (row, &(label, lead)) in bars.iter().enumerate() {
        let (end, top) = (x_of(lead), TOP + ROW_HEIGHT * row as f64 + 4.0);
        let (x, width, y) = (end.min(even), (end - even).abs(), top + 12.5);
        let (fill, anchor, figure_x) = if lead < 1.0 {
            ("#bc4c00", "end", end - 6.0)
        } else {
            ("#0969da", "start", end + 6.0)
        };
        let label = label.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(svg, r#"<text x="{LABELS_END}" y="{y}" text-anchor="end">{label}</text>"#)?;
        writeln!(
            svg,
            r#"<rect x="{x:.1}" y="{top}" width="{width:.1}" height="16" fill="{fill}"/>"#
        )?;
        writeln!(
            svg,
            r#"<text x="{figure_x:.1}" y="{y}" text-anchor="{anchor}" font-weight="bold">{}</text>"#,
            shown(lead)
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[test]
fn the_chart_and_the_headline_ratios_are_those_of_the_benchmarks_page() {
    let (page, readme) = (read("docs/benchmarks.md"), read("README.md"));
    let leads = leads_in(&page);
    let bar = |(title, label)| {
        let row = leads.iter().find(|it| it.0 == title);
        (label, row.unwrap_or_else(|| panic!("docs/benchmarks.md has no lead for `{title}`")).1)
    };
    let mut bars = Vec::from(DRAWN.map(bar));
    bars.extend(leads.iter().filter(|it| it.1 < 1.0 && !DRAWN.iter().any(|drawn| drawn.0 == it.0)));

    let headlines =
        HEADLINES.map(|(place, words)| format!("**{}** at {words}", shown(bars[place].1)));
    let (before, rest) = readme.split_once(MARKS[0]).unwrap();
    let after = rest.split_once(MARKS[1]).unwrap().1;
    let readme =
        [before, MARKS[0], "Perdure leads by ", &headlines.join(",\n"), ".", MARKS[1], after]
            .concat();
    for (file, text) in [(CHART, draw(&bars).unwrap()), ("README.md", readme)] {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(Path::new(ROOT).join(file), text).unwrap();
        } else {
            assert!(read(file) == text, "run `UPDATE_DOCS=1 cargo test --test server the_chart`");
        }
    }
}
