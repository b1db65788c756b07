//! Plans a user's kernel: whether its header admits a problem, its source, and its one launch.

use num_integer::lcm;

use super::signature::{Arguments, DEVICE_VARIABLES, device_values};
use super::{Operation, UserKernel};
use crate::ops::Op;
use crate::ops::gemm::Gemm;
use crate::ops::problem::{check_work_items, require};
use crate::os::digest::digest;
use crate::types::plan::Grid;
use crate::types::source::kernel_file;
use crate::types::{Config, Description, Dtype, Expr, Launch, Plan, Source};

/// How many times slower than the device's conservative speed a kernel may be, and still end before a watchdog acts.
const PESSIMISM: f64 = 4.0;

/// The m, n and k of a smoke test, before they are rounded up. No usual tile divides them.
const SMOKE_TEST: [usize; 3] = [131, 133, 35];

impl UserKernel {
    pub(in crate::ops) fn plan(&self, op: &Op, config: &Config, device: &Description) -> Result<Plan, String> {
        let arguments = self.arguments(op)?;
        self.check_class(op, &arguments)?;
        let values = self.values(&arguments.sizes, op.dtype(), config, device);
        let evaluate = |formula: &Expr| formula.evaluate(&values).unwrap_or(f64::NAN);
        for [whole, part] in &self.multiples {
            let [size, step] = [whole, part].map(evaluate);
            require(size % step == 0.0, || format!("{whole} is {size}, and must be a multiple of {step}"))?;
        }
        for requirement in &self.requirements {
            require(evaluate(requirement).abs() > 0.0, || format!("it requires {requirement}"))?;
        }
        let axes = |key: &str, formulas: &[Expr]| {
            let mut sizes = [1; 3];
            for (size, formula) in sizes.iter_mut().zip(formulas) {
                let value = evaluate(formula);
                let is_a_count = value.fract() == 0.0 && (1.0..=f64::from(i32::MAX)).contains(&value);
                require(is_a_count, || format!("in @{key}, {formula} is {value}, and must be a whole number from 1"))?;
                *size = value as usize;
            }
            Ok::<_, String>(sizes)
        };
        let grid = Grid { groups: axes("grid", &self.grid)?, group_size: axes("work_group", &self.work_group)? };
        let launch = Launch::over(self.operation.name(), grid, arguments.all(self.supports_epilogues));
        let (size, most) = (launch.group_size, device.max_group_size);
        require(size <= most, || format!("its work-groups have {size} work-items, and the device allows {most}"))?;
        let seconds = PESSIMISM * device.conservative_seconds(op.flops(), op.dtype());
        require(device.can.watchdog.is_none_or(|limit| seconds < limit), || {
            "its launch cannot be cut, and might outlast this GPU's watchdog".to_owned()
        })?;
        let source = self.source(op, &arguments, config, device);
        check_work_items(Plan { source, launches: vec![launch], scratch_bytes: 0, counters: 0 })
    }

    /// A smaller problem of the same class, or else the problem itself.
    pub(in crate::ops) fn smoke_test(
        &self,
        op: &Op,
        config: &Config,
        device: &Description,
    ) -> Result<(Op, Plan), String> {
        let step = |size: &str| self.step(size, op.dtype(), config, device);
        let small = match op {
            Op::Gemm(gemm) => {
                let widest = op.dtype().widest_load() as usize;
                // A size keeps its remainder, and so its alignment.
                let shrunk = |name: &str, own: usize, least: usize| {
                    let period = lcm(step(name), widest);
                    own - own.saturating_sub(least) / period * period
                };
                let [m, n, k] = [0, 1, 2].map(|at| shrunk(["m", "n", "k"][at], gemm.sizes()[at], SMOKE_TEST[at]));
                Op::Gemm(Gemm { m, n, k, batch: gemm.batch.min(step("batch").max(2)), ..gemm.clone() })
            }
            Op::Conv(conv) => Op::Conv(conv.with_at_most(step("batch").max(2))),
            _ => op.clone(),
        };
        let planned = |op: &Op| self.plan(op, config, device).map(|plan| (op.clone(), plan));
        planned(&small).or_else(|_| planned(op))
    }

    /// What `@multiple` says that a size must be a multiple of, as far as that does not depend on the sizes.
    pub(super) fn step(&self, size: &str, dtype: Dtype, config: &Config, device: &Description) -> usize {
        const LARGEST: usize = 1 << 20;
        let values = self.values(&[], dtype, config, device);
        let steps = self.multiples.iter().filter(|[whole, _]| *whole == Expr::variable(size));
        let steps = steps.filter_map(|[_, part]| part.evaluate(&values).ok());
        steps.fold(1, |all, step| lcm(all, (step as usize).clamp(1, LARGEST)).min(LARGEST))
    }

    fn arguments(&self, op: &Op) -> Result<Arguments, String> {
        match (self.operation, op) {
            (Operation::Gemm, Op::Gemm(gemm)) => Arguments::of_gemm(gemm, self.alignment),
            (Operation::Conv2d, Op::Conv(conv)) => Arguments::of_conv(conv, op.dtype()),
            _ => Err(format!("its operation is {}", self.operation)),
        }
    }

    fn check_class(&self, op: &Op, arguments: &Arguments) -> Result<(), String> {
        let (dtype, Arguments { layout, alignments, is_batch, .. }) = (op.dtype(), arguments);
        require(self.types.contains(&dtype), || format!("its @types lack {dtype}"))?;
        let inputs = op.epilogue().into_iter().flat_map(|epilogue| &epilogue.inputs).map(|input| input.dtype);
        let is_uniform = inputs.chain([op.b_dtype(), op.dtypes()[1]]).all(|own| own == dtype);
        require(is_uniform, || "all its operands must have one type".to_owned())?;
        require(self.layouts.contains(layout), || format!("its @layouts lack {layout}"))?;
        let is_aligned = alignments.iter().all(|own| *own >= self.alignment.min(dtype.widest_load()));
        require(is_aligned, || format!("its operands must be aligned to {} elements", self.alignment))?;
        require(self.supports_batches || !is_batch, || "its @supports lacks batches".to_owned())?;
        let is_bare = op.epilogue().is_none_or(|epilogue| epilogue.is_empty());
        require(self.supports_epilogues || is_bare, || "its @supports lacks epilogues".to_owned())?;
        require(op.flops() > 0.0, || "it takes no empty problem".to_owned())
    }

    /// The variables of the header's expressions.
    fn values(&self, sizes: &[usize], dtype: Dtype, config: &Config, device: &Description) -> Vec<(&str, f64)> {
        let knobs = self.family.knobs.iter().zip(config.values()).map(|(knob, value)| (knob.name, *value as usize));
        let sizes = self.operation.sizes().iter().copied().zip(sizes.iter().copied());
        let all = sizes.chain(DEVICE_VARIABLES.into_iter().zip(device_values(dtype, device))).chain(knobs);
        all.map(|(name, value)| (name, value as f64)).collect()
    }

    fn source(&self, op: &Op, arguments: &Arguments, config: &Config, device: &Description) -> Source {
        let (element, real) = match op.dtype() {
            Dtype::F64 => ("double", "double"),
            Dtype::F16 => ("half", "float"),
            Dtype::Bf16 => ("ushort", "float"),
            _ => ("float", "float"),
        };
        let mut source = Source { parts: vec![kernel_file("user/prelude.h")], ..Source::default() };
        // Later versions have global variables, in which a kernel could keep its answers.
        source.options = if device.is_on_clover() { "-cl-std=CL1.1 -w" } else { "-cl-std=CL1.2 -w" };
        source.flag("USER_DOUBLE", op.dtype().is_double());
        source.flag("USER_EPILOGUE", self.supports_epilogues);
        source.definitions.extend([("ELEMENT", element.to_owned()), ("REAL", real.to_owned())]);
        let epilogue = op.epilogue().cloned().unwrap_or_default();
        if self.supports_epilogues {
            source.definitions.push(("USER_EXPRESSION(T)", epilogue.complete().render(str::to_owned)));
        }
        // Each class of problems has a program, and so a smoke test, of its own. Any edit of the file changes it too.
        let Arguments { layout, alignments, is_batch, .. } = arguments;
        let varies = Vec::from_iter(epilogue.inputs.iter().flat_map(|input| input.varies.map(u8::from)));
        let class = [layout.as_bytes(), &alignments.map(|it| it as u8), &[u8::from(*is_batch)], &varies];
        source.definitions.push((Self::CLASS, digest(class.into_iter().chain([self.text.as_bytes()]))));

        let transposes = ["TRANS_A", "TRANS_B"].into_iter().zip(layout.bytes().map(|letter| u32::from(letter == b't')));
        let knobs = self.family.knobs.iter().map(|knob| knob.name).zip(config.values().iter().copied());
        let macros = transposes.filter(|(name, _)| self.text.contains(name)).chain(knobs);
        let macros = String::from_iter(macros.map(|(name, value)| format!("#define {name} {value}\n")));
        let (prototype, name) = (self.prototype(), self.name());
        source.users_code = Some(format!("{prototype}\n{macros}#line 1 \"{name}.cl\"\n{}\n", self.text));
        source
    }

    /// The macro that sets a source apart from those of other classes. No code reads it.
    pub const CLASS: &str = "USER_CLASS";
}
