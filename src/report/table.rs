//! A table with a bar to each row, which reads the same on a terminal and on a page.

use std::fmt;

use indicatif::DecimalBytes;

const BAR_CELLS: usize = 20;

pub struct Table {
    pub title: String,
    /// Of the figures, and last of the label.
    pub headings: &'static [&'static str],
    pub rows: Vec<Row>,
}

pub struct Row {
    pub figures: Vec<String>,
    /// The bar's length, from 0 to 1.
    pub share: f64,
    /// Comes last, so that a name of any width leaves the columns straight. It is already escaped
    /// for a terminal.
    pub label: String,
}

pub fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

pub fn share(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64).min(1.0)
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some((label, headings)) = self.headings.split_last() else { return Ok(()) };
        let width = |column: usize| {
            let figures = self.rows.iter().map(|row| row.figures[column].len());
            figures.fold(headings[column].len().max(10), usize::max) + 2
        };
        let widths: Vec<_> = (0..headings.len()).map(width).collect();
        writeln!(out, "{}", self.title)?;
        headings.iter().zip(&widths).try_for_each(|(it, width)| write!(out, "{it:>width$}"))?;
        writeln!(out, "  {:BAR_CELLS$}  {label}", "")?;
        for row in &self.rows {
            row.figures
                .iter()
                .zip(&widths)
                .try_for_each(|(it, width)| write!(out, "{it:>width$}"))?;
            writeln!(out, "  {:BAR_CELLS$}  {}", bar(row.share), row.label)?;
        }
        Ok(())
    }
}

fn bar(share: f64) -> String {
    let eighths = (share * (8 * BAR_CELLS) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
