//! An inspection as one page that loads nothing and runs no script.
//!
//! Every text from the source reaches the page through `Text`.

use std::fmt::{self, Write};

use super::Inspection;
use super::prefixes::Prefix;
use super::table::{Table, size};
use super::treemap::{self, Rect};
use crate::transfer::{Shown, counted};

const STYLE: &str = include_str!("page.css");
/// The treemap is laid out for this size in pixels, and stretches with the window.
const MAP: Rect = Rect { x: 0.0, y: 0.0, width: 1200.0, height: 560.0 };
const CAPTION_PIXELS: f64 = 22.0;
/// Prefixes too light for a tile of this area share one.
const MIN_TILE_PIXELS: f64 = 150.0;
const HUES: [u16; 8] = [212, 152, 32, 282, 352, 182, 62, 248];

struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '<' | '>' | '&' | '"' | '\'' => write!(out, "&#{};", u32::from(letter)),
            _ => out.write_char(letter),
        })
    }
}

impl Inspection {
    pub fn html(&self) -> impl fmt::Display {
        fmt::from_fn(|out| {
            let source = Text(&self.source);
            writeln!(
                out,
                "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
                 <meta http-equiv=\"Content-Security-Policy\" \
                 content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
                 <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
                 <title>{source}</title>\n<style>\n{STYLE}</style>\n\
                 <h1>{source}</h1>\n<p>{}</p>",
                Text(&self.headline())
            )?;
            self.notes.iter().try_for_each(|note| writeln!(out, "<p>{}</p>", Text(note)))?;
            writeln!(out, "<h2>Bytes by prefix</h2>\n<div class=\"map\">")?;
            write_tiles(out, &self.prefixes, self.bytes, MAP, None)?;
            writeln!(out, "</div>\n<main>")?;
            self.tables().iter().try_for_each(|table| write_table(out, table))?;
            writeln!(out, "</main></html>")
        })
    }
}

/// Fills `space`, which stands for `bytes`. A caption leaves out what its parent says.
fn write_tiles(
    out: &mut fmt::Formatter,
    prefixes: &[Prefix],
    bytes: u64,
    space: Rect,
    parent: Option<&Prefix>,
) -> fmt::Result {
    let min_bytes = bytes as f64 * MIN_TILE_PIXELS / (space.width * space.height);
    let shown = &prefixes[..prefixes.partition_point(|it| it.tally.bytes as f64 > min_bytes)];
    let other_bytes = bytes.saturating_sub(shown.iter().map(|it| it.tally.bytes).sum());
    let weights =
        shown.iter().map(|it| it.tally.bytes).chain((other_bytes > 0).then_some(other_bytes));
    let weights: Vec<_> = weights.map(|bytes| bytes as f64).collect();
    for (index, tile) in treemap::tiles(space, &weights).into_iter().enumerate() {
        let (across, down) = (100.0 / space.width, 100.0 / space.height);
        let [x, y, width, height] =
            [tile.x * across, tile.y * down, tile.width * across, tile.height * down];
        write!(out, "<div style=\"left:{x:.2}%;top:{y:.2}%;width:{width:.2}%;height:{height:.2}%")?;
        if parent.is_none() {
            write!(out, ";--hue:{}", HUES[index % HUES.len()])?;
        }
        let prefix = shown.get(index).map(Prefix::longest_form);
        let (class, name, figures) = match prefix {
            Some(Prefix { prefix, tally, .. }) => {
                let figures = format!("{}, {}", size(tally.bytes), counted(tally.keys, "key"));
                ("tile", Shown(prefix).to_string(), figures)
            }
            None => ("tile other", "other".into(), size(other_bytes)),
        };
        write!(out, "\" class=\"{class}\" title=\"{}&#10;{figures}\">", Text(&name))?;
        if tile.width > 2.0 * CAPTION_PIXELS && tile.height > CAPTION_PIXELS {
            let own_part =
                prefix.zip(parent).map(|(it, parent)| Shown(&it.prefix[parent.prefix.len()..]));
            let caption = own_part.map_or(name, |part| part.to_string());
            write!(out, "<span><b>{}</b> {figures}</span>", Text(&caption))?;
        }
        let has_room = tile.width.min(tile.height) > 2.5 * CAPTION_PIXELS;
        if let Some(prefix) = prefix.filter(|it| has_room && !it.children.is_empty()) {
            let inside = Rect { x: 0.0, y: 0.0, height: tile.height - CAPTION_PIXELS, ..tile };
            write!(out, "<div class=\"inside\">")?;
            write_tiles(out, &prefix.children, prefix.tally.bytes, inside, Some(prefix))?;
            write!(out, "</div>")?;
        }
        writeln!(out, "</div>")?;
    }
    Ok(())
}

fn write_table(out: &mut fmt::Formatter, table: &Table) -> fmt::Result {
    let Some((label, headings)) = table.headings.split_last() else { return Ok(()) };
    write!(out, "<section><h2>{}</h2><table>\n<tr><th>{label}", Text(&table.title))?;
    headings.iter().try_for_each(|heading| write!(out, "<th>{heading}"))?;
    writeln!(out, "<th>")?;
    for row in &table.rows {
        write!(out, "<tr><td>{}", Text(&row.label))?;
        row.figures.iter().try_for_each(|figure| write!(out, "<td>{}", Text(figure)))?;
        writeln!(out, "<td><div class=\"bar\" style=\"width:{:.1}%\"></div>", 100.0 * row.share)?;
    }
    writeln!(out, "</table></section>")
}
