//! Splits a family's text into definitions and templates, and reads the templates' tags.

use super::pattern::Pattern;
use super::{Dialect, Family, Precision, Procedure, Rule};

const ORDINARY_WEIGHT: u32 = 10;

pub struct Template {
    pub family: &'static str,
    pub line: &'static str,
    pub steps: Vec<Step>,
    pub weight: u32,
    dialect: Dialect,
    fixed: bool,
}

pub enum Step {
    Command(Pattern, Rule),
    /// A few commands from other templates.
    Others,
}

pub fn templates_of(family: &Family) -> Vec<Template> {
    let lines = lines(family.templates).filter(|line| !line.starts_with('<'));
    lines.map(|line| Template::parse(family.name, line)).collect()
}

pub fn definitions_of(family: &Family) -> impl Iterator<Item = (&'static str, Pattern)> {
    lines(family.templates).filter_map(|line| line.strip_prefix('<')).map(|line| {
        let parts = line.split_once("> = ");
        let (name, body) = parts.unwrap_or_else(|| panic!("`<{line}` is not `<name> = ...`"));
        (name, Pattern::parse(body))
    })
}

/// The lines that say something, each with its continuations.
fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    let mut previous = ' ';
    let ends_line = move |next| std::mem::replace(&mut previous, next) != '\\' && next == '\n';
    text.split(ends_line).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"))
}

impl Template {
    fn parse(family: &'static str, line: &'static str) -> Self {
        let (steps, weight) = (Vec::new(), ORDINARY_WEIGHT);
        let mut template =
            Self { family, line, steps, weight, dialect: Dialect::Redis, fixed: false };
        for part in line.split(" ; ") {
            let (command, tags) = part.split_once(" => ").unwrap_or((part, ""));
            let mut rule = Rule::default();
            for tag in tags.split_whitespace().filter(|tag| *tag != "\\") {
                template.apply(tag, &mut rule);
            }
            template.steps.push(match command.trim_matches([' ', '\n', '\\']) {
                "..." => Step::Others,
                command => Step::Command(Pattern::parse(command), rule),
            });
        }
        template
    }

    fn apply(&mut self, tag: &'static str, rule: &mut Rule) {
        match tag {
            "rare" => self.weight = 1,
            "fixed" => self.fixed = true,
            "valkey" => self.dialect = Dialect::Valkey,
            "both" => self.dialect = Dialect::Any,
            "unordered" => rule.unordered_width = Some(1),
            "pairs" => rule.unordered_width = Some(2),
            "shape" => rule.precision = Precision::Shape,
            "kind" => rule.precision = Precision::Kind,
            "millis" => rule.precision = Precision::Millis,
            "seconds" => rule.precision = Precision::Seconds,
            "approx" => rule.precision = Precision::Approx,
            "scan" => rule.procedure = Procedure::Scan,
            "auto-id" => rule.procedure = Procedure::AutoId,
            "pop" => (rule.procedure, rule.precision) = (Procedure::Pop, Precision::Shape),
            "blocks" => rule.blocks = true,
            _ => {
                if let Some(masks) = tag.strip_prefix("mask:") {
                    rule.masks.extend(masks.split(','));
                } else if let Some(Ok(factor)) = tag.strip_prefix('x').map(str::parse::<u32>) {
                    self.weight = factor * ORDINARY_WEIGHT;
                } else {
                    panic!("the template `{}` has the unknown tag `{tag}`", self.line);
                }
            }
        }
    }

    pub fn suits(&self, dialect: Dialect) -> bool {
        dialect == self.dialect || dialect == Dialect::Any || self.dialect == Dialect::Any
    }

    pub fn is_mutable(&self) -> bool {
        !self.fixed && self.steps.len() == 1
    }

    /// A queued command has no reply yet from which to keep a peer in step.
    pub fn fits_in_a_transaction(&self) -> bool {
        matches!(&self.steps[..], [Step::Command(_, rule)] if rule.procedure == Procedure::Same)
    }
}
