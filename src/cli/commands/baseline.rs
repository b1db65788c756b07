//! The stored result that `bench --check` and `diagnose` hold a problem to.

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
    /// The latest benchmark of the `pinned` config, or else of the kernel that calls got, or else the sweep's winner.
    /// A winner with another config than that benchmark's replaces it if it is later and faster.
    pub fn find(
        archive: &Archive,
        device: &Description,
        op: &Op,
        cold: bool,
        pinned: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(id) = archive.device_id(device)? else { return Ok(None) };
        let (races, noise) = (archive.races(id, &op.to_string(), cold)?, Noise::of(device.kind == DeviceKind::Cpu));
        let new = |command, Timing { speed, at, .. }: &Timing, noise| Self {
            command,
            gflops: speed.median,
            measured_at: at.clone(),
            speed: *speed,
            noise,
        };
        if let Some(race) = races.iter().find(|race| Some(race.timing.config.as_str()) == pinned) {
            return Ok(Some(new("bench", &race.timing, noise)));
        }
        let raced = races.iter().find(|race| !race.is_pinned()).map(|race| &race.timing);
        let wins = archive.wins(id, &op.to_string(), cold, 1)?;
        let supersedes = |won: &&Timing| {
            raced.is_none_or(|raced| {
                won.at > raced.at
                    && won.config != raced.config
                    && won.speed.median > raced.speed.median * (1.0 + BURST_SHARE)
            })
        };
        let won = wins.first().map(|win| &win.timing).filter(supersedes);
        Ok(won.map(|won| new("sweep", won, noise.beside_a_sweep())).or(raced.map(|raced| new("bench", raced, noise))))
    }

    pub fn judge(&self, op: &Op, speed: &Speed) -> Change {
        self.noise.judge(op.flops(), &self.speed, speed)
    }

    /// Whether it would count as slower if the medians were certain.
    pub fn seems_slower(&self, op: &Op, speed: &Speed) -> bool {
        let certain = |speed: &Speed| Speed { interval: Some([speed.median; 2]), ..*speed };
        self.noise.judge(op.flops(), &certain(&self.speed), &certain(speed)) == Change::Slower
    }
}
