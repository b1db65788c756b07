//! Chooses the kernel to export: what the library would run, or else the best that the target can express.

use std::path::PathBuf;

use super::{Exporter, Target};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::store::select::{self, Candidate, MeasuredOn, Origin, Selector};
use crate::store::{db, kernels, shipped};
use crate::types::{Config, Description, Plan};

pub struct Chooser {
    pub target: Target,
    /// The device that plans are made for.
    pub device: Description,
    /// The device whose winners are exported. It may have another architecture, or be unable to run the target.
    pub tuned: Description,
    selector: Selector,
    database: Option<PathBuf>,
    /// Whether kernels must build with no help from this crate.
    is_standalone: bool,
}

impl Exporter {
    pub(crate) fn chooser(&self) -> Result<Chooser> {
        if self.config.is_some() {
            kernels::load();
        }
        let tuned = if self.present.is_some() { self.present.clone() } else { self.stored_device()? };
        let device = self.target.device(self.architecture.as_deref(), tuned.as_ref())?;
        let tuned = tuned.unwrap_or_else(|| device.clone());
        let read = |path: &PathBuf| db::stored_results(path, &tuned).map(|found| Selector::from_database(found, path));
        let stored = self.database.as_ref().map(read).transpose()?.unwrap_or_default();
        let selector = stored.with_shipped(shipped::winners_for(&tuned));
        let (target, database) = (self.target, self.database.clone());
        Ok(Chooser { target, device, tuned, selector, database, is_standalone: true })
    }

    /// The database's device that the caller has named, or else the one that suits the target, if any does.
    fn stored_device(&self) -> Result<Option<Description>> {
        let stored = self.database.as_deref().map(db::swept_devices).transpose()?.unwrap_or_default();
        let all: Vec<Description> = stored.into_iter().map(Description::from).collect();
        let text = self.device.as_deref();
        let is_meant = |device: &&Description| match text {
            Some(text) if all.iter().any(|device| device.name == text) => device.name == text,
            Some(text) => device.name.to_lowercase().contains(&text.to_lowercase()),
            None => self.target.suits(device, self.architecture.as_deref()),
        };
        let names = |devices: &[&Description]| devices.iter().map(|it| &*it.name).collect::<Vec<_>>().join("; ");
        let refuse = |cause: String| Err(Error::invalid("device", text.unwrap_or_default(), cause));
        match all.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [] if text.is_none() => Ok(None),
            [] if all.is_empty() => refuse("there is no database with winners".to_owned()),
            [] => refuse(format!("the database has winners only for {}", names(&Vec::from_iter(&all)))),
            [only] => Ok(Some(only.clone())),
            ref several => Err(Error::Environment(format!("name one of the database's devices: {}", names(several)))),
        }
    }
}

impl Chooser {
    /// For OpenCL, allows every family that the library can run, even those whose PTX it must edit.
    pub fn with_every_opencl_family(self) -> Self {
        Self { is_standalone: self.target != Target::OpenCl, ..self }
    }

    /// The config that the caller names, with no fallback. The word `winner` stands for the result of [`Self::choose`].
    pub fn pin(&self, op: &Op, config: &str) -> Result<Candidate> {
        if config == "winner" {
            return self.choose(op);
        }
        let config = op.parse_config(config)?;
        self.target.check_dtypes(op)?;
        let (plan, reason) = (self.plan(op, &config)?, "the caller named it".to_owned());
        Ok(Candidate { config, plan, origin: Origin::Pinned, reason, measured_on: None, gflops: None })
    }

    /// The winner if the target can express it, or else the fastest runner-up that it can, or else a default.
    pub fn choose(&self, op: &Op) -> Result<Candidate> {
        self.target.check_dtypes(op)?;
        let replanned = |choice: Candidate| Some(Candidate { plan: self.plan(op, &choice.config).ok()?, ..choice });
        let winner = self.selector.rank(op, &self.tuned).next().filter(|choice| choice.origin != Origin::Default);
        if let Some(winner) = winner.clone().and_then(replanned) {
            return Ok(winner);
        }
        let others = self.runners_up(op)?.chain(select::defaults(op, &self.device));
        let choice = others.filter(|choice| !self.selector.was_wrong(&choice.plan.source)).find_map(replanned);
        let choice = choice.ok_or_else(|| op.no_kernel_fits(&self.device))?;
        Ok(match winner.and_then(|winner| self.plan(op, &winner.config).err()) {
            Some(Error::Unfit { cause, .. }) => Candidate { reason: format!("the winner gave way: {cause}"), ..choice },
            _ => choice,
        })
    }

    fn plan(&self, op: &Op, config: &Config) -> Result<Plan> {
        let plan = op.plan(config, &self.device)?;
        match self.target.unsupported_reason(config, &plan).filter(|_| self.is_standalone) {
            Some(cause) => Err(Error::Unfit { problem: op.to_string(), config: config.to_string(), cause }),
            None => Ok(plan),
        }
    }

    fn runners_up(&self, op: &Op) -> Result<impl Iterator<Item = Candidate>> {
        let trials = self.database.as_ref().map(|path| db::runners_up(path, &self.tuned, &op.to_string()));
        Ok(trials.transpose()?.into_iter().flatten().filter_map(|(config, gflops, driver)| {
            let config = op.parse_config(&config).ok()?;
            let (plan, reason) = (op.plan(&config, &self.tuned).ok()?, format!("it ran at {gflops:.1} GFLOPS"));
            let measured_on = Some(MeasuredOn { device: self.tuned.name.clone(), driver });
            Some(Candidate { config, plan, origin: Origin::Tuned, reason, measured_on, gflops: Some(gflops) })
        }))
    }
}
