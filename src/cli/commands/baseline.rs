//! The stored result that `bench --check` and `diagnose` compare a new measurement with.

use serde::Serialize;

use crate::cli::significance::{BURST_SHARE, Change, Noise};
use crate::error::Result;
use crate::ops::Op;
use crate::store::db::{Archive, Timing};
use crate::types::stats::Speed;
use crate::types::{Description, DeviceKind};

#[derive(Clone, Debug, Serialize)]
pub struct Baseline {
    /// The command that measured it.
    pub command: &'static str,
    pub gflops: f64,
    pub measured_at: String,
    #[serde(skip)]
    speed: Speed,
    #[serde(skip)]
    noise: Noise,
}

impl Baseline {
    /// Finds the latest benchmark of the `pinned` config, or else of the selected kernel, or else the sweep's winner.
    /// A winner replaces the selected kernel's benchmark if it is newer, has another config and is clearly faster.
    pub fn find(db: &Archive, device: &Description, op: &Op, cold: bool, pinned: Option<&str>) -> Result<Option<Self>> {
        let Some(id) = db.device_id(device)? else { return Ok(None) };
        let (benchmarks, noise) =
            (db.benchmarks(id, &op.to_string(), cold)?, Noise::of(device.kind == DeviceKind::Cpu));
        let has_config = |timing: &Timing, config: &str| op.is_same_config(&timing.config, config);
        if let Some(benchmark) = pinned.and_then(|pinned| benchmarks.iter().find(|it| has_config(&it.timing, pinned))) {
            return Ok(Some(Self::new("bench", &benchmark.timing, noise)));
        }
        let benched = benchmarks.iter().find(|it| !it.is_pinned()).map(|it| &it.timing);
        let supersedes = |won: &Timing, old: &Timing| {
            won.at > old.at
                && !has_config(won, &old.config)
                && won.speed.median > old.speed.median * (1.0 + BURST_SHARE)
        };
        Ok(match db.wins(id, &op.to_string(), cold, 1)?.first().map(|win| &win.timing) {
            Some(won) if benched.is_none_or(|old| supersedes(won, old)) => {
                Some(Self::new("sweep", won, noise.against_sweep()))
            }
            _ => benched.map(|timing| Self::new("bench", timing, noise)),
        })
    }

    fn new(command: &'static str, Timing { speed, at, .. }: &Timing, noise: Noise) -> Self {
        Self { command, gflops: speed.median, measured_at: at.clone(), speed: *speed, noise }
    }

    pub fn compare(&self, op: &Op, speed: &Speed) -> Change {
        self.noise.compare(op.flops(), &self.speed, speed)
    }

    /// Whether `speed` would count as slower if both medians were exact.
    pub fn seems_slower(&self, op: &Op, speed: &Speed) -> bool {
        let certain = |speed: &Speed| Speed { interval: Some([speed.median; 2]), ..*speed };
        self.noise.compare(op.flops(), &certain(&self.speed), &certain(speed)) == Change::Slower
    }
}
