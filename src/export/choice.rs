//! Chooses the kernel to export: what the library would run, or else the best that the target can express.

use std::path::{Path, PathBuf};

use super::Target;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::store::select::{self, Candidate, Measurer, Origin, Selector};
use crate::store::{db, shipped};
use crate::types::{Config, Description, Plan};

pub struct Chooser {
    pub target: Target,
    /// What plans are made for.
    pub device: Description,
    /// Whose winners are exported. It may have another architecture, or be one that the target does not run on.
    pub tuned: Description,
    selector: Selector,
    database: Option<PathBuf>,
    /// Whether kernels must build with no help from this crate.
    stands_alone: bool,
}

impl Chooser {
    pub fn new(
        target: Target,
        architecture: Option<&str>,
        tuned: Option<Description>,
        database: Option<&Path>,
    ) -> Result<Self> {
        let device = target.device(architecture, tuned.as_ref())?;
        let tuned = tuned.unwrap_or_else(|| device.clone());
        let stored = database.map(|path| db::findings(path, &tuned).map(|found| Selector::from_database(found, path)));
        let selector = stored.transpose()?.unwrap_or_default().with_shipped(shipped::winners_for(&tuned));
        Ok(Self { target, device, tuned, selector, database: database.map(Path::to_owned), stands_alone: true })
    }

    /// For OpenCL, lets it choose all that the library can run.
    pub fn with_every_opencl_family(self) -> Self {
        Self { stands_alone: self.target != Target::OpenCl, ..self }
    }

    /// A config that the caller names gives way to none. The word `winner` names no config.
    pub fn pin(&self, op: &Op, config: &str) -> Result<Candidate> {
        if config == "winner" {
            return self.choose(op);
        }
        let config = op.parse_config(config)?;
        self.target.check_dtypes(op)?;
        let (plan, reason) = (self.plan(op, &config)?, "the caller named it".to_owned());
        Ok(Candidate { config, plan, origin: Origin::Pinned, reason, measurer: None, gflops: None })
    }

    /// The winner, or else the fastest of those that it beat, or else a default.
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
        match self.target.objection(config, &plan).filter(|_| self.stands_alone) {
            Some(cause) => Err(Error::Unfit { problem: op.to_string(), config: config.to_string(), cause }),
            None => Ok(plan),
        }
    }

    fn runners_up(&self, op: &Op) -> Result<impl Iterator<Item = Candidate>> {
        let trials = self.database.as_ref().map(|path| db::runners_up(path, &self.tuned, &op.to_string()));
        Ok(trials.transpose()?.into_iter().flatten().filter_map(|(config, gflops, driver)| {
            let config = op.parse_config(&config).ok()?;
            let (plan, reason) = (op.plan(&config, &self.tuned).ok()?, format!("it ran at {gflops:.1} GFLOPS"));
            let measurer = Some(Measurer { device: self.tuned.name.clone(), driver });
            Some(Candidate { config, plan, origin: Origin::Tuned, reason, measurer, gflops: Some(gflops) })
        }))
    }
}

/// Of a database's devices, the one with this text in its name. With no text it is the one that `suits`, if any does.
pub fn stored_device(
    database: Option<&Path>,
    text: Option<&str>,
    suits: impl Fn(&Description) -> bool,
) -> Result<Option<Description>> {
    let stored = database.map(db::swept_devices).transpose()?.unwrap_or_default();
    let all: Vec<Description> = stored.into_iter().map(Description::from).collect();
    let is_meant = |device: &&Description| match text {
        Some(text) if all.iter().any(|device| device.name == text) => device.name == text,
        Some(text) => device.name.to_lowercase().contains(&text.to_lowercase()),
        None => suits(device),
    };
    let names = |devices: &[&Description]| devices.iter().map(|device| &*device.name).collect::<Vec<_>>().join("; ");
    match (&all.iter().filter(is_meant).collect::<Vec<_>>()[..], text) {
        ([], None) => Ok(None),
        ([], Some(text)) if all.is_empty() => Err(Error::invalid("device", text, "there is no database with winners")),
        ([], Some(text)) => {
            let held = names(&all.iter().collect::<Vec<_>>());
            Err(Error::invalid("device", text, format!("the database has winners only for {held}")))
        }
        ([only], _) => Ok(Some((*only).clone())),
        (several, _) => Err(Error::Environment(format!("name one of the database's devices: {}", names(several)))),
    }
}
