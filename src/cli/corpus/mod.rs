//! Small random kernels with their gradients, as examples for models that learn to write them. Only the command uses
//! this, and it is not a general compiler: it parses only the definitions that it generates.

mod check;
mod definition;
mod generate;
mod kernel;
mod reference;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use check::Runner;
use definition::{AXES, Definition};
use generate::Generator;
use kernel::Kernel;
use reference::TestCase;
use serde::Serialize;

use super::inspect::{Assembly, Compiler};
use crate::error::Result;
use crate::export::Target;
use crate::ops::program::OPTIONS;
use crate::runtime::Device;

/// One line of the corpus. `docs/reference/export.md` describes each field.
#[derive(Serialize)]
pub struct Record {
    category: &'static str,
    pub definition: String,
    target: String,
    #[serde(flatten)]
    sources: Passes<String>,
    plan: Plan,
    #[serde(skip_serializing_if = "Option::is_none")]
    ir: Option<Ir>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckResult>,
}

/// A value for the forward kernel and, with `--backward`, one for the gradient kernel.
#[derive(Serialize)]
struct Passes<T> {
    forward: T,
    gradient: Option<T>,
}

impl<T> Passes<T> {
    fn try_map<U>(&self, change: impl Fn(&T) -> Result<U>) -> Result<Passes<U>> {
        Ok(Passes { forward: change(&self.forward)?, gradient: self.gradient.as_ref().map(change).transpose()? })
    }
}

#[derive(Serialize)]
struct Plan {
    axes: BTreeMap<&'static str, usize>,
    #[serde(flatten)]
    kernels: Passes<Kernel>,
}

#[derive(Serialize)]
struct Ir {
    compiler: String,
    assembly: Assembly,
    #[serde(flatten)]
    outputs: Passes<String>,
}

#[derive(Serialize)]
pub struct CheckResult {
    device: &'static str,
    passed: bool,
    pub cause: Option<String>,
}

pub struct Corpus {
    generator: Generator,
    target: Target,
    backward: bool,
    compiler: Option<Compiler>,
    runner: Option<(&'static Device, Runner)>,
}

impl Corpus {
    /// The target is OpenCL or CUDA. Records have the output of the `compiler`, and are checked on the `device`.
    pub fn new(
        seed: u64,
        target: Target,
        backward: bool,
        compiler: Option<Compiler>,
        device: Option<&'static Device>,
    ) -> Result<Self> {
        let runner = device.map(|device| Runner::new(target, device).map(|runner| (device, runner))).transpose()?;
        Ok(Self { generator: Generator::new(seed), target, backward, compiler, runner })
    }

    pub fn next_record(&mut self) -> Result<Record> {
        let (category, definition) = self.generator.draw()?;
        let dialect = if self.target == Target::Cuda { kernel::CUDA } else { kernel::OPENCL };
        let gradient = self.backward.then(|| dialect.gradient(&definition));
        let kernels = Passes { forward: dialect.forward(&definition), gradient };
        let sources = kernels.try_map(|kernel| Ok(kernel.source.clone()))?;
        let ir = self.compiler.as_ref().map(|compiler| {
            let listings = sources.try_map(|source| compiler.compile(source, OPTIONS, false))?;
            let outputs = listings.try_map(|listing| Ok(listing.text.clone()))?;
            Ok(Ir { compiler: compiler.name.clone(), assembly: listings.forward.assembly, outputs })
        });
        let (ir, check) = (ir.transpose()?, self.check(&definition, &kernels));
        let Definition { text, parallel, reduced, lengths, .. } = definition;
        let plan =
            Plan { axes: parallel.iter().chain(&reduced).map(|&axis| (AXES[axis], lengths[axis])).collect(), kernels };
        Ok(Record { category, definition: text, target: self.target.to_string(), sources, plan, ir, check })
    }

    fn check(&self, definition: &Definition, kernels: &Passes<Kernel>) -> Option<CheckResult> {
        let (device, runner) = self.runner.as_ref()?;
        let run = |case: TestCase| kernels.try_map(|kernel| runner.check(kernel, &case));
        let cause = TestCase::new(definition, self.backward).and_then(run).err().map(|error| error.to_string());
        Some(CheckResult { device: device.name(), passed: cause.is_none(), cause })
    }
}
