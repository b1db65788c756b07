//! Emulated GEMMs, which reach the accuracy of one type with the faster units of a narrower one. The host side of
//! `kernels/emulation/`.
//!
//! Whether the inputs suit that is decided on the device. So a plan holds the launches of every way to compute the
//! GEMM, each as a *nested* GEMM with a program of its own. A nested GEMM reads from scratch how many of its batch
//! entries are live, and a launch that has none ends at once.

pub mod kept;
pub mod ozaki;
#[cfg(test)]
mod tests;

use super::args::{ABSENT_INPUT, FIRST_INPUT, OperandArgs, gemm_args, gemm_program, in_scratch, int, operand_args};
use super::args::{AFTER_INPUTS, long, rebind};
use super::families::{GemmFamily, swaps};
use super::{Access, Gemm, Math};
use crate::ops::epilogue::Role;
use crate::ops::problem::{Problem, require};
use crate::types::plan::CACHE_BYTES;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Launch, Plan, Precision};

const MAX_THREADS: usize = 256;

/// The fewest threads that share a line. The decision takes as many.
pub const FEWEST_SLICES: usize = 32;

/// In the survey, a thread takes about this many chunks of its line. The fewer they are, the fewer lines are in flight,
/// and the more of them the cache still holds for the second pass.
const CHUNKS_PER_THREAD: usize = 8;

/// Across its contiguous axis, a work-group takes at least this many lines, so that it reads whole sectors.
const FEWEST_LINES_ACROSS: usize = 8;

/// The reals that a thread reads at once.
pub const CHUNK: usize = 8;

/// The room for the decision, at the end of scratch. The cache of any nested GEMM follows it.
const VERDICT_BYTES: usize = 2 << 10;

/// The counters that hold the surveys of both inputs.
const SURVEY_COUNTERS: usize = 32;

/// What every part of scratch is aligned to.
const ALIGNMENT: usize = 128;

/// The side of the cube whose default is the fallback. A program must not depend on the sizes.
const FALLBACK_SIDE: usize = 4096;

/// The host takes this many times as long to enqueue a launch as the device takes to start it.
const HOST_LAUNCH: f64 = 2.5;

/// The number of a nested GEMM's live entries among its operands.
const LIVE_ENTRIES: usize = AFTER_INPUTS;

/// What makes a GEMM a part of an emulated one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nested {
    /// What the emulation leaves it of the limit on scratch.
    pub scratch_limit: usize,
    /// If its epilogue reduces C to residues, the batch entries that share a modulus.
    pub entries_per_modulus: Option<usize>,
}

impl Nested {
    /// The arguments that follow the sizes.
    pub(super) fn args(self) -> impl Iterator<Item = Arg> {
        [Arg::Buffer(LIVE_ENTRIES), Arg::Offset(LIVE_ENTRIES)].into_iter().chain(self.entries_per_modulus.map(int))
    }
}

/// What a plan is for. A smoke test must reach the edge cases of each nested GEMM, and has no limit on scratch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Call,
    SmokeTest,
}

/// Refuses what no emulation takes.
pub fn check(gemm: &Gemm, config: &Config) -> Result<(), String> {
    require(gemm.math.precision == Precision::Split, || "it needs the precision split".to_owned())?;
    require(!swaps(config), || "an emulated GEMM cannot be swapped".to_owned())
}

impl Gemm {
    /// The same GEMM in another precision, with no kept parts.
    pub(in crate::ops) fn in_precision(&self, precision: Precision) -> Self {
        Self { math: Math { precision, ..self.math }, keeps_parts: false, ..self.clone() }
    }

    /// That, as a part of an emulated one.
    pub(in crate::ops) fn nested(&self, precision: Precision, scratch_limit: usize) -> Self {
        let nested = Some(Nested { scratch_limit, entries_per_modulus: None });
        Self { nested, ..self.in_precision(precision) }
    }

    /// The config that computes it in plain arithmetic, where its inputs do not suit the emulation.
    pub(in crate::ops) fn fallback(&self, device: &Description) -> Result<Config, String> {
        let side = FALLBACK_SIDE;
        let cube = Self { m: side, n: side, k: side, batch: 1, ..self.in_precision(Precision::Ieee) };
        let found = cube.defaults(device).into_iter().find(|config| cube.plan_kernel(config, device).is_ok());
        found.ok_or_else(|| "no plain kernel can be its fallback".to_owned())
    }

    pub(in crate::ops) fn plan_for(
        &self,
        purpose: Purpose,
        config: &Config,
        device: &Description,
    ) -> Result<Plan, String> {
        match purpose {
            Purpose::Call => self.plan_kernel(config, device),
            Purpose::SmokeTest => self.plan_smoke_test(config, device),
        }
    }

    /// The scratch that an emulation has for its copies and its nested GEMMs.
    pub(in crate::ops) fn emulation_limit(&self, purpose: Purpose, device: &Description) -> usize {
        match purpose {
            Purpose::Call => self.scratch_limit(device).saturating_sub(VERDICT_BYTES + CACHE_BYTES + 2 * ALIGNMENT),
            Purpose::SmokeTest => usize::MAX,
        }
    }
}

/// The m, n and k that reach the edge cases of all the nested GEMMs, as far as any emulation takes such a k.
pub fn smoke_test_size(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    const LONGEST: u32 = 1 << 15;
    (GemmFamily::of(config)?.nested)(gemm, config, device)?.iter().try_fold([0; 3], |most, (gemm, config)| {
        let sizes = gemm.smoke_test_size(config, device)?;
        Ok([0, 1, 2].map(|axis| sizes[axis].clamp(most[axis], LONGEST)))
    })
}

/// Adapts another GEMM's winner as the family of its first nested GEMM would, whose knobs it has.
pub fn adapt(gemm: &Gemm, winner: Config, device: &Description) -> Config {
    let nested = GemmFamily::of(&winner).and_then(|family| (family.nested)(gemm, &winner, device));
    let first = nested.into_iter().flatten().next();
    first.map(|(gemm, config)| gemm.adapt(config, device).in_family(winner.family())).unwrap_or(winner)
}

/// The size of a work-group in an emulation's own kernels.
pub fn threads(device: &Description) -> usize {
    MAX_THREADS.min(1 << device.safe_group_size().ilog2())
}

/// The work-groups of a kernel that surveys both inputs, and the values of its `SURVEY_PARAMETERS`.
pub fn survey(gemm: &Gemm, device: &Description) -> (usize, [Arg; 5]) {
    let (threads, reals) = (threads(device), gemm.k << usize::from(gemm.math.types.a.is_complex()));
    let cut = |lines: usize, input: Access, reals: usize| {
        let most = threads / if input.along_k { 1 } else { FEWEST_LINES_ACROSS };
        let slices = (reals / CHUNK / CHUNKS_PER_THREAD).next_power_of_two().min(most).max(FEWEST_SLICES);
        (lines.div_ceil(threads / slices), slices.ilog2() as usize)
    };
    let (a_groups, a_bits) = cut(gemm.m, gemm.a, reals);
    let (b_groups, b_bits) = cut(gemm.n, gemm.b, if gemm.keeps_parts { 0 } else { reals });
    let args = [int(a_groups), int(a_bits), int(b_groups), int(b_bits), Arg::Counters];
    ((a_groups + b_groups).saturating_mul(gemm.batch), args)
}

/// The bytes that one pass over the inputs counts for in an estimate. A short line costs more than its length, and
/// few lines leave compute units idle.
pub fn input_bytes(gemm: &Gemm, device: &Description) -> f64 {
    const LINE_OVERHEAD: usize = 300;
    let lines = (gemm.m + if gemm.keeps_parts { 0 } else { gemm.n }) as f64 * gemm.batch as f64;
    let idling = f64::from(device.compute_units()) / survey(gemm, device).0 as f64;
    lines * ((gemm.k + LINE_OVERHEAD) * gemm.math.types.a.size()) as f64 * idling.max(1.0)
}

/// The estimate for a plan whose nested GEMMs take this `time`, and whose other kernels move these `bytes`.
pub fn time_with_passes(time: f64, bytes: f64, launches: f64, device: &Description) -> f64 {
    let starting = launches * device.costs.copy_launch;
    let passes = bytes * device.costs.copied_byte / f64::from(device.compute_units());
    (time + passes + starting).max(HOST_LAUNCH * starting)
}

/// Where parts of scratch with these sizes start, if they follow each other from byte `start` on, and where they end.
pub fn lay_out<const N: usize>(start: usize, sizes: [usize; N]) -> ([usize; N], usize) {
    let aligned = |at: usize| at.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
    let mut end = aligned(start);
    let starts = sizes.map(|size| {
        let start = end;
        end = aligned(start.saturating_add(size));
        start
    });
    (starts, end)
}

/// The plan of an emulated GEMM, while its launches are added.
pub struct Emulation<'a> {
    gemm: &'a Gemm,
    pub plan: Plan,
    /// Where the decision lies in scratch. It starts with the live entries of each nested GEMM.
    verdict_at: usize,
    threads: usize,
}

impl<'a> Emulation<'a> {
    /// Its own kernels are in `file`. The scratch before byte `used` is taken.
    pub fn new(gemm: &'a Gemm, file: &str, used: usize, device: &Description) -> Self {
        let (threads, widest) = (threads(device), gemm.math.types.a.widest_load());
        let layout = |prefix: &str, Access { along_k, alignment }: Access| {
            let in_vectors = along_k && alignment == widest;
            constants(prefix, [("ALONG_K", along_k.into()), ("IN_VECTORS", in_vectors.into())])
        };
        let own = [
            ("THREADS", threads as u32),
            ("FEWEST_SLICE_BITS", FEWEST_SLICES.ilog2()),
            ("CHUNK", CHUNK as u32),
            ("VERDICT_BYTES", VERDICT_BYTES as u32),
            ("WIDEST_LOAD", widest),
            ("C_WIDTH", gemm.c_alignment),
        ];
        let macros = [constants("", own), layout("A_", gemm.a), layout("B_", gemm.b)].concat();
        let ([verdict_at, _], scratch_bytes) = lay_out(used, [VERDICT_BYTES, CACHE_BYTES]);
        let source = gemm_program(file, gemm, macros, device);
        let plan = Plan { source, launches: Vec::new(), scratch_bytes, counters: SURVEY_COUNTERS };
        Self { gemm, plan, verdict_at, threads }
    }

    pub fn verdict_at(&self) -> Arg {
        long(self.verdict_at)
    }

    /// Adds a launch whose arguments are the GEMM's, its batch, the scratch and then its `own`.
    pub fn launch(&mut self, kernel: &'static str, groups: usize, own: &[Arg]) {
        let args = [&gemm_args(self.gemm)[..], &[int(self.gemm.batch), Arg::Scratch], own].concat();
        self.plan.launches.push(Launch::new(kernel, groups, self.threads, args));
    }

    /// Adds the launch of `decide`, whose arguments are some `sizes`, the batch, the scratch and then its `own`.
    pub fn decide(&mut self, sizes: &[usize], own: &[Arg]) {
        let args = sizes.iter().chain([&self.gemm.batch]).map(|size| int(*size));
        let args = args.chain([Arg::Scratch]).chain(own.iter().copied()).collect();
        self.plan.launches.push(Launch::new("decide", 1, FEWEST_SLICES, args));
    }

    /// The operands of the GEMM itself, as a kernel numbers them.
    pub fn operands(&self) -> Vec<OperandArgs> {
        let is_given = |at: usize| at < FIRST_INPUT || self.gemm.epilogue.input(Role::ALL[at - FIRST_INPUT]).is_some();
        (0..AFTER_INPUTS).map(|at| if is_given(at) { operand_args(at) } else { ABSENT_INPUT }).collect()
    }

    /// Adds a nested GEMM on these operands, whose live entries are word number `word` of the decision.
    pub fn nest(&mut self, mut nested: Plan, mut operands: Vec<OperandArgs>, word: usize) {
        operands.push(in_scratch(self.verdict_at / size_of::<i32>() + word, [0; 3]));
        rebind(&mut nested, &operands);
        let companions = &mut self.plan.source.companions;
        if !companions.contains(&nested.source) {
            companions.push(nested.source.clone());
        }
        let program = 1 + companions.iter().take_while(|other| **other != nested.source).count();
        for mut launch in nested.launches {
            // A plan's cache serves only one launch, so these get scratch that holds anything.
            for arg in &mut launch.args {
                *arg = match *arg {
                    Arg::Cache => Arg::Scratch,
                    Arg::CacheOffset => long(self.verdict_at + VERDICT_BYTES),
                    Arg::CacheVersion => long(0),
                    other => other,
                };
            }
            self.plan.launches.push(Launch { program, ..launch });
        }
        self.plan.counters = self.plan.counters.max(nested.counters);
    }
}
