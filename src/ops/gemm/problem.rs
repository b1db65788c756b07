//! The implementation of [`Problem`] for a GEMM.

use super::args::{ABSENT_INPUT, operand_args, rebind};
use super::families::{bind, interleaved};
use super::{Access, FAMILIES, Gemm, Groups, Math, distance, tiled};
use crate::ops::epilogue::{EpilogueInput, Role};
use crate::ops::group::round_up;
use crate::ops::problem::{Adapter, Problem, check_work_items};
use crate::ops::{Op, Operand, SelfTest};
use crate::types::quantized::RowLayout;
use crate::types::{Config, Description, Dtype, Family, GemmTypes, Layout, Plan, Precision};

impl Gemm {
    /// The plan, with its operands numbered as the kernel takes them: A, B, C, and an epilogue input of each role.
    pub(in crate::ops) fn plan_kernel(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.check_sizes()?;
        let (family, gemm) = self.resolve(config)?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), batch: 1, ..self.ungrouped() };
            let smallest = self.groups().into_iter().try_fold(smallest, Self::grouped)?;
            return Ok(Plan { launches: Vec::new(), ..smallest.plan_kernel(config, device)? });
        }
        check_work_items(bind((family.plan)(&gemm, config, device)?, &gemm, config, device))
    }

    /// The number of C among a call's operands.
    pub(in crate::ops) fn c_position(&self) -> usize {
        self.epilogue.positions().1 + usize::from(self.groups.is_some()) + self.kept_operands().count()
    }

    /// Renumbers a plan's operands from the kernel's order to a call's: A, B, the epilogue inputs, the sizes of any
    /// groups or the kept parts of B, and C.
    fn in_call_order(&self, mut plan: Plan) -> Plan {
        let inputs = Role::ALL.map(|role| self.epilogue.position(role).map_or(ABSENT_INPUT, operand_args));
        let (more, c) = (self.epilogue.positions().1, self.c_position());
        rebind(&mut plan, &[&[0, 1, c].map(operand_args)[..], &inputs, &[more, more + 1].map(operand_args)].concat());
        plan
    }

    fn epilogue_operand(&self, input: &EpilogueInput) -> Operand {
        let (shape, dtype) = (input.shape([self.m, self.n]), input.dtype);
        let layout = if input.varies[1] {
            self.rows(shape, self.c_alignment, dtype)
        } else {
            Layout::dense(self.batch, shape, false)
        };
        Operand { name: input.role.name(), dtype, layout }
    }
}

impl Problem for Gemm {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.types.a, self.math.types.c]
    }

    fn flops(&self) -> f64 {
        let flops_per_fma = if self.math.types.a.is_complex() { 8.0 } else { 2.0 };
        let entries = if self.groups.is_some() { 1 } else { self.batch };
        flops_per_fma * self.sizes().map(|size| size as f64).iter().product::<f64>() * entries as f64
    }

    fn operands(&self) -> Vec<Operand> {
        if let Some(count) = self.groups() {
            return self.grouped_operands(count);
        }
        let GemmTypes { a, b, c, .. } = self.math.types;
        let input = |x: usize, Access { along_k, alignment }: Access, dtype: Dtype| match along_k {
            true => {
                let length = dtype.block_format().map_or(self.k, |format| RowLayout { format, k: self.k }.bytes());
                self.rows([x, length], alignment, dtype)
            }
            false => self.rows([self.k, x], alignment, dtype).t(),
        };
        let mut operands = vec![
            Operand { name: "A", dtype: a, layout: input(self.m, self.a, a) },
            Operand { name: "B", dtype: b, layout: input(self.n, self.b, b).t() },
        ];
        operands.extend(self.epilogue.inputs.iter().map(|input| self.epilogue_operand(input)));
        operands.extend(self.kept_operands());
        operands.push(Operand { name: "C", dtype: c, layout: self.rows([self.m, self.n], self.c_alignment, c) });
        operands
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.plan_kernel(config, device).map(|plan| self.in_call_order(plan))
    }

    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        let (family, gemm) = self.resolve(config)?;
        let small = gemm.just_over((family.smoke_test_size)(&gemm, config, device)?);
        let plan = bind((family.plan_smoke_test)(&small, config, device)?, &small, config, device);
        Ok((Op::Gemm(small.swapped_for(config)), self.in_call_order(plan)))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        interleaved(self.portable_defaults(device), self.vendor_defaults(device), |config| self.time(config, device))
    }

    fn unproven(&self, device: &Description) -> Vec<Config> {
        self.unproven_defaults(device)
    }

    /// The constants are those of `tiled` in `f32`.
    fn time_to_fit(&self, config: &Config, device: &Description) -> Option<f64> {
        let is_modelled = config.family().name == tiled::FAMILY.name && self.math == Math::default();
        let is_modelled = is_modelled && self.groups.is_none();
        is_modelled.then(|| self.time(config, device))?
    }

    fn config_adapter<'a>(&'a self, device: &'a Description) -> Adapter<'a> {
        distance::config_adapter(self, device)
    }

    /// Where the operands are so small that the launch takes most of the time, the sizes from 2 to 16 count as one.
    fn rounded(&self) -> Op {
        const FEW_ELEMENTS: f64 = (1 << 18) as f64;
        let sizes = [self.m, self.n, self.k, self.batch].map(round_up);
        let coarse = sizes.map(|size| if size > 1 { size.max(16) } else { size });
        let [m, n, k, batch] = coarse.map(|size| size as f64);
        let [m, n, k, batch] = if ((m + n) * k + m * n) * batch <= FEW_ELEMENTS { coarse } else { sizes };
        let groups = self.groups.map(|groups| Groups { rows: 0, ..groups });
        Op::Gemm(Self { m, n, k, batch, groups, ..self.clone().unaligned() })
    }

    fn b_dtype(&self) -> Dtype {
        self.math.types.b
    }

    fn precision(&self) -> Precision {
        self.math.precision
    }

    fn gemm_sizes(&self) -> Option<[usize; 4]> {
        Some([self.m, self.n, self.k, self.batch])
    }

    fn self_tests(&self, config: &Config, device: &Description) -> Vec<SelfTest> {
        let Ok((family, gemm)) = self.resolve(config) else { return Vec::new() };
        let nested = (family.nested)(&gemm, config, device).into_iter().flatten();
        let of_nested = nested.flat_map(|(gemm, config)| gemm.self_tests(&config, device));
        of_nested.chain((family.self_test)(&gemm, config, device)).collect()
    }

    /// The first sixteenth of k. It keeps m and n, so it fills the device as the full GEMM does. Quantized
    /// weights and kept parts have none, since their layouts depend on all of k.
    fn excerpt(&self) -> Option<Op> {
        let step = if self.math.types.a.is_8_bit() { 16 } else { 8 };
        let k = self.k / 16 / step * step;
        (k >= 16 && !self.is_quantized() && !self.keeps_parts).then(|| Op::Gemm(Self { k, ..self.clone() }))
    }
}
