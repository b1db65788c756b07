//! Writes tuned kernels as source that needs nothing of this crate, with a manifest that says how to launch them.
//!
//! It opens no device and reads no environment variable, so a build script can call it, and the same arguments give the
//! same bytes. `docs/reference/export.md` describes the files.
//!
//! ```
//! use gemm_tune::export::{Exporter, Target};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let exporter = Exporter::new(Target::Cuda).architecture("sm_90");
//! let files = exporter.write(["gemm 4096x4096x4096 dtype=f16", "reduce 512x768 sum axes=1"], &folder)?;
//! assert!(files[0].ends_with("manifest.json") && files.len() == 3);
//! # Ok::<(), gemm_tune::Error>(())
//! ```

mod choice;
pub(crate) mod manifest;
mod names;
mod passes;
mod program;
mod recorder;
mod routine;
mod target;
mod wgsl;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) use choice::Chooser;
use manifest::{Manifest, PlannedFor};
#[cfg(feature = "cli")]
pub(crate) use program::Program;
use routine::Pass;
pub use target::Target;

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::file;
use crate::types::quantized::GgufRows;
use crate::types::value::zeros_of;
use crate::types::{Config, Description};

/// What to export for, and whose winners.
#[derive(Clone, Debug)]
#[must_use]
pub struct Exporter {
    target: Target,
    architecture: Option<String>,
    database: Option<PathBuf>,
    device: Option<String>,
    present: Option<Description>,
    config: Option<String>,
    backward: bool,
}

impl Exporter {
    /// With no other option, it writes default kernels that any device of the target can run.
    pub fn new(target: Target) -> Self {
        Self { target, architecture: None, database: None, device: None, present: None, config: None, backward: false }
    }

    /// Plans for an architecture, such as `sm_90`, `gfx90a` or `x86_64-256`. Winners that come with the crate apply.
    pub fn architecture(self, name: impl Into<String>) -> Self {
        Self { architecture: Some(name.into()), ..self }
    }

    /// Takes winners from a tuning database: those of its one device that suits the target and the architecture.
    pub fn database(self, path: impl Into<PathBuf>) -> Self {
        Self { database: Some(path.into()), ..self }
    }

    /// Takes the winners of the database's device that has this text in its name.
    pub fn device(self, name: impl Into<String>) -> Self {
        Self { device: Some(name.into()), ..self }
    }

    /// Exports this config or preset for every forward pass, in place of the winner.
    pub fn config(self, config: impl Into<String>) -> Self {
        Self { config: Some(config.into()), ..self }
    }

    /// Whether each problem also gets a routine for its gradients. WGSL has none.
    pub fn backward(self, backward: bool) -> Self {
        Self { backward, ..self }
    }

    /// Writes the kernels of some problems, such as `gemm 512x512x64:nt`, into a folder, which it makes if need be.
    /// Returns the path of the manifest, and then those of the sources. If any problem is refused, or a file that no
    /// export wrote is in the way, it writes nothing.
    pub fn write(
        &self,
        problems: impl IntoIterator<Item = impl AsRef<str>>,
        folder: impl AsRef<Path>,
    ) -> Result<Vec<PathBuf>> {
        let mut export = self.begin()?;
        problems.into_iter().try_for_each(|problem| export.add(&problem.as_ref().parse()?))?;
        export.write(folder.as_ref())
    }

    /// Takes the winners and the limits of one of this machine's devices.
    pub(crate) fn on(self, device: &Description) -> Self {
        Self { present: Some(device.clone()), ..self }
    }

    pub(crate) fn begin(&self) -> Result<Export<'_>> {
        if self.backward && self.target == Target::Wgsl {
            return Err(Error::invalid("target", "wgsl", "it exports forward passes only"));
        }
        let chooser = self.chooser()?;
        let (Description { name: device, architecture, .. }, compute_units) =
            (chooser.device.clone(), chooser.device.compute_units());
        let (target, planned_for) = (self.target.to_string(), PlannedFor { device, architecture, compute_units });
        let manifest = Manifest { format: 1, target, planned_for, routines: Vec::new(), sources: Vec::new() };
        Ok(Export { exporter: self, chooser, manifest, routines: HashSet::new(), sources: HashSet::new() })
    }
}

/// Repacks a GGUF tensor's data into the buffer that an exported kernel takes as its quantized B. The arguments are
/// those of [`upload_quantized`](crate::OptimizedKernelEngine::upload_quantized). Each row is repacked by itself, so a
/// batch is just more rows.
///
/// ```
/// // One block of q8_0 has a scale and 32 codes. The codes come first once it is repacked, each with 128 added.
/// let repacked = gemm_tune::export::repack_quantized(&[[0, 0x3C].as_slice(), &[5; 32]].concat(), "q8_0", (1, 32))?;
/// assert_eq!(repacked[..34], [[133; 32].as_slice(), &[0, 0x3C]].concat());
/// # Ok::<(), gemm_tune::Error>(())
/// ```
pub fn repack_quantized(bytes: &[u8], format: &str, (n, k): (usize, usize)) -> Result<Vec<u8>> {
    let given = GgufRows::new(bytes, format, &[n, k])?;
    let mut repacked = zeros_of(ndarray::Ix1(n * given.layout.bytes()))?.into_raw_vec_and_offset().0;
    given.repack(0, &mut repacked);
    Ok(repacked)
}

/// An export that is still in memory.
pub(crate) struct Export<'a> {
    exporter: &'a Exporter,
    chooser: Chooser,
    pub manifest: Manifest,
    /// The names of the manifest's routines and source files, to skip repeats.
    routines: HashSet<String>,
    sources: HashSet<String>,
}

impl Export<'_> {
    /// Adds all of a problem, or none of it.
    pub fn add(&mut self, op: &Op) -> Result<()> {
        let Exporter { config, backward, .. } = self.exporter;
        let passes = [Pass::Forward(config.as_deref())].into_iter().chain(backward.then_some(Pass::Backward));
        let made = passes.map(|pass| routine::routine(&self.chooser, op, pass)).collect::<Result<Vec<_>>>()?;
        let Manifest { routines, sources, .. } = &mut self.manifest;
        for (routine, needed) in made {
            if self.routines.insert(routine.name.clone()) {
                routines.push(routine);
            }
            sources.extend(needed.into_iter().filter(|source| self.sources.insert(source.file.clone())));
        }
        Ok(())
    }

    /// The manifest is written last, so that it never names a file that is absent.
    pub fn write(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let failed = |path: &Path, cause| Error::Environment(format!("cannot write {}: {cause}", path.display()));
        if folder.is_file() {
            return Err(failed(folder, std::io::Error::other("it is a file, and must be a folder")));
        }
        std::fs::create_dir_all(folder).map_err(|cause| failed(folder, cause))?;
        let json = serde_json::to_string_pretty(&self.manifest)
            .map_err(|cause| failed(folder, std::io::Error::from(cause)))?
            + "\n";
        let sources = self.manifest.sources.iter().map(|source| (folder.join(&source.file), &source.text));
        let files: Vec<_> = [(folder.join("manifest.json"), &json)].into_iter().chain(sources).collect();
        for (path, _) in &files {
            check_replaceable(path).map_err(|cause| failed(path, cause))?;
        }
        for (path, text) in files.iter().rev() {
            file::replace(path, &[text.as_bytes()]).map_err(|cause| failed(path, cause))?;
        }
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }
}

/// The fourth line of every source, by which an export knows its own files.
const SIGNATURE: &str = "// Written by gemm-tune. manifest.json says how to launch it.";

/// The comment that a file starts with.
fn title(op: &Op, config: &Config) -> String {
    format!("// {op}\n// {config}\n//\n{SIGNATURE}\n")
}

/// Fails if there is a file that no export wrote.
fn check_replaceable(path: &Path) -> std::io::Result<()> {
    let bytes = match std::fs::read(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        read => read?,
    };
    let has_our_fields = |json: serde_json::Value| json["planned_for"].is_object() && json["routines"].is_array();
    let is_a_source = String::from_utf8_lossy(&bytes).lines().nth(3) == Some(SIGNATURE);
    if is_a_source || serde_json::from_slice(&bytes).is_ok_and(has_our_fields) {
        return Ok(());
    }
    Err(std::io::Error::other("there is a file of that name that gemm-tune did not write. Choose another folder"))
}
