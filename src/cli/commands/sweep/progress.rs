//! A sweep's progress: a bar on a terminal, and a line for each problem anywhere.

use std::cell::RefCell;
use std::sync::Once;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::cli::commands::output::note;
use crate::cli::format::gflops;
use crate::tune::Progress;

pub struct Display {
    /// The bar's length and position are milliseconds of the budget.
    bar: ProgressBar,
    budget: Duration,
    /// Starts every line, to tell devices apart.
    prefix: String,
    waited: Once,
    last_error: RefCell<String>,
}

impl Display {
    pub fn new(bars: &MultiProgress, budget: Duration, prefix: String) -> Self {
        let left = |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            let _ = write!(text, "{}", state.len().unwrap_or(0).saturating_sub(state.pos()).div_ceil(1000));
        };
        let bar = bars.add(ProgressBar::new(budget.as_millis() as u64));
        if let Ok(style) = ProgressStyle::with_template("{spinner} [{bar:20}] {left} s left  {wide_msg}") {
            bar.set_style(style.with_key("left", left).progress_chars("=> "));
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { bar, budget, prefix, waited: Once::new(), last_error: RefCell::default() }
    }

    pub fn show(&self, progress: Progress<'_>) {
        match progress {
            Progress::Searching { op, trials, best_gflops, left } => {
                let best = best_gflops.map(|best| format!(", best {} GFLOPS", gflops(best))).unwrap_or_default();
                self.bar.set_position(self.budget.saturating_sub(left).as_millis() as u64);
                self.bar.set_message(format!("{}{op}: {trials} trials{best}", self.prefix));
            }
            Progress::Waiting => {
                self.waited.call_once(|| self.line("taking turns with another process on this device"))
            }
            Progress::Unfinished { op } => self.line(&format!("{op}: time ran out, and its trials so far are kept")),
            Progress::Finished { op, result: Ok(outcome), left } => {
                let (speed, trials) = (gflops(outcome.speed.median), outcome.trials);
                self.line(&format!("{op}: {speed} GFLOPS after {trials} trials, {} s left", left.as_secs()));
            }
            Progress::Finished { op, result: Err(error), .. } => {
                // When time runs out, every remaining problem has the same error.
                if self.last_error.replace(error.to_string()) != error.to_string() {
                    self.line(&format!("{op}: {error}"));
                }
            }
        }
    }

    pub fn line(&self, text: &str) {
        self.bar.suspend(|| note(format!("{}{text}", self.prefix)));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
