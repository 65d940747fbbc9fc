//! A measurement that fails is left out, and the run goes on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

#[derive(Default)]
pub struct Failures(Vec<String>);

impl Failures {
    /// Runs `work`, whose panic prints its own cause.
    pub fn attempt<T>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        if outcome.is_err() {
            println!("FAILED: {name}");
            self.0.push(name.into());
        }
        outcome.ok()
    }

    pub fn conclude(self) -> ExitCode {
        if self.0.is_empty() {
            return ExitCode::SUCCESS;
        }
        eprintln!("\nThese failed, with the errors above:\n  {}", self.0.join("\n  "));
        ExitCode::FAILURE
    }
}
