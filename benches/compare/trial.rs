//! What a scenario is given to work with.

use std::time::Duration;

use crate::report::{Figure, Report};
use crate::support::{Launch, Program};

/// Figures that are measured together, because they share loaded data.
pub struct Scenario {
    pub figures: &'static [Figure],
    pub run: fn(&mut Trial),
    /// A title and a target for the geometric mean of the figures' leads.
    pub mean_lead: Option<(&'static str, f64)>,
}

impl Scenario {
    pub const fn new(figures: &'static [Figure], run: fn(&mut Trial)) -> Self {
        Self { figures, run, mean_lead: None }
    }
}

/// One scenario on one server.
pub struct Trial<'a> {
    program: Program,
    scale: f64,
    wanted: &'a [&'static Figure],
    report: &'a mut Report,
}

impl<'a> Trial<'a> {
    pub fn new(
        program: Program,
        scale: f64,
        wanted: &'a [&'static Figure],
        report: &'a mut Report,
    ) -> Self {
        Self { program, scale, wanted, report }
    }

    pub fn launch(&self, appendfsync: Option<&str>) -> Launch {
        launch(self.program, appendfsync)
    }

    pub fn program(&self) -> Program {
        self.program
    }

    pub fn scaled(&self, count: u32) -> u32 {
        ((f64::from(count) * self.scale) as u32).max(1000)
    }

    /// Shrinks more slowly than the data, so that a small run still has something to time.
    pub fn scaled_time(&self, time: Duration) -> Duration {
        time.mul_f64(self.scale.sqrt().min(1.0))
    }

    pub fn wants(&self, figure: &Figure) -> bool {
        self.wanted.iter().any(|wanted| wanted.name == figure.name)
    }

    pub fn wants_any(&self, figures: &[Figure]) -> bool {
        figures.iter().any(|figure| self.wants(figure))
    }

    /// Keeps a measurement if it was asked for. `detail` is printed beside it.
    pub fn record(&mut self, figure: &Figure, value: f64, detail: &str) {
        if self.wants(figure) {
            self.report.record(figure, self.program, value, detail);
        }
    }
}

/// The settings that all servers get. Without an `appendfsync` there is no log.
pub fn launch(program: Program, appendfsync: Option<&str>) -> Launch {
    Launch::new(program)
        .set("save", "")
        .set("auto-aof-rewrite-percentage", "0")
        .set("appendonly", if appendfsync.is_some() { "yes" } else { "no" })
        .set("appendfsync", appendfsync.unwrap_or("no"))
}
