//! Which product a config makes of a convolution.

use super::{Conv, Geometry, direct, implicit, winograd};
use crate::ops::Op;
use crate::ops::gemm::im2col::MASK_BITS;
use crate::ops::gemm::{Gemm, GemmFamily};
use crate::ops::problem::{Problem, require};
use crate::types::{Arg, Config, Description, Launch, Plan};

/// The work-items in a group of a launch that only moves data.
const MOVERS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The input is a matrix already, for each image or each group.
    Plain,
    /// The loader of B gathers windows.
    Im2col,
    /// It gathers them from a copy in which each pixel's channels lie together.
    Blocks,
    /// One product for each point of the transformed tiles.
    Winograd,
}

pub struct Lowered<'a> {
    pub conv: &'a Conv,
    pub form: Form,
    pub gemm: Gemm,
    /// That of the product.
    pub config: Config,
}

impl Conv {
    pub(super) fn lower(&self, config: &Config) -> Result<Lowered<'_>, String> {
        require(!direct::owns(config), || "it makes no product".to_owned())?;
        let inner = winograd::inner_config(config);
        let form = if inner.is_some() { Form::Winograd } else { self.implicit_form(config)? };
        require(inner.is_none() || self.permits_winograd(), || {
            "Winograd's algorithm must be permitted, and is for 3x3 filters of f32 or f64 with steps of 1".to_owned()
        })?;
        Ok(Lowered { conv: self, form, gemm: self.product(form), config: inner.unwrap_or_else(|| config.clone()) })
    }

    /// The form that the baseline families take.
    pub(super) fn portable_form(&self) -> Form {
        if self.geometry.is_pointwise() && self.geometry.batch == 1 { Form::Plain } else { Form::Im2col }
    }

    fn implicit_form(&self, config: &Config) -> Result<Form, String> {
        let (geometry, family) = (&self.geometry, GemmFamily::of(config)?);
        if !family.supports_im2col {
            // The items of a plain product are images or groups, and cannot be both.
            let is_plain = geometry.is_pointwise() && geometry.batch.min(geometry.groups) <= 1;
            return Ok(if is_plain { Form::Plain } else { Form::Im2col });
        }
        let can_copy =
            |length: usize| self.alignment(length) * self.math.types.a.size() as u32 >= family.narrowest_load;
        let is_in_packs = geometry.is_pointwise() && can_copy(geometry.terms().max(1)) && can_copy(geometry.areas()[1]);
        Ok(match self.portable_form() {
            Form::Im2col if family.narrowest_load > 1 && !is_in_packs => Form::Blocks,
            form => form,
        })
    }

    pub(super) fn product(&self, form: Form) -> Gemm {
        if form == Form::Winograd { winograd::product(self) } else { implicit::product(self, form) }
    }
}

impl Lowered<'_> {
    pub fn plan(&self, device: &Description) -> Result<Plan, String> {
        self.complete(self.gemm.plan_kernel(&self.config, device)?, device)
    }

    /// A plain product stands for itself. Otherwise, windows of the same kind lie on just enough small images.
    pub fn smoke_test(&self, device: &Description) -> Result<(Op, Plan), String> {
        let Self { conv, form, gemm, config } = self;
        if *form == Form::Plain {
            return Problem::smoke_test(gemm, config, device);
        }
        let [m, n, k] = gemm.smoke_test_size(config, device)?.map(|size| size as usize);
        let (small, columns) = match form {
            Form::Winograd => {
                // The product may be swapped.
                let small = conv.geometry.shrunk([m.max(n), k]);
                (small, m.max(n) / winograd::tiles(&small).iter().product::<usize>())
            }
            _ => {
                // The filter of a gradient is as large as an image.
                let short = conv.geometry.with_short_filter(MASK_BITS);
                let small = short.shrunk([m, k / short.areas()[0]]);
                (small, n / small.areas()[2])
            }
        };
        let small = Conv { geometry: Geometry { batch: columns + 2, ..small }, ..(*conv).clone() };
        small.geometry.check()?;
        let lowered = Lowered { conv: &small, form: *form, gemm: small.product(*form), config: config.clone() };
        let plan = lowered.complete(lowered.gemm.plan_smoke_test(config, device)?, device)?;
        Ok((Op::Conv(small), plan))
    }

    /// A rough estimate, if the config fits. The unit is that of a product's.
    pub fn time(&self, device: &Description) -> Option<f64> {
        let (launches, elements) = match self.form {
            Form::Plain | Form::Im2col => (0.0, 0),
            Form::Blocks => (1.0, implicit::moved_to_blocks(self.conv)),
            Form::Winograd => (2.0, winograd::moved(self.conv)),
        };
        let bytes = elements as f64 * self.conv.math.types.a.size() as f64;
        Some(
            self.gemm.time(&self.config, device)?
                + launches * device.costs.copy_launch
                + bytes * device.costs.copied_byte / f64::from(device.compute_units),
        )
    }

    /// Makes the convolution's plan of the product's.
    fn complete(&self, mut plan: Plan, device: &Description) -> Result<Plan, String> {
        let (conv, own_scratch) = (self.conv, plan.scratch_bytes);
        match self.form {
            Form::Winograd => winograd::surround(conv, &mut plan, device),
            form => implicit::bind(conv, form, &mut plan, device),
        }
        let operands = conv.tensors().iter().map(|(_, shape)| shape.iter().product::<usize>()).sum::<usize>();
        let room = device.memory.saturating_sub((operands * conv.math.types.a.size()) as u64).min(device.max_buffer);
        require(plan.scratch_bytes == own_scratch || plan.scratch_bytes as u64 <= room, || {
            format!("it needs {} bytes of scratch, of {room}", plan.scratch_bytes)
        })?;
        Ok(plan)
    }
}

/// Adds so many elements to a plan's scratch, and returns the index of the first.
pub fn reserve(conv: &Conv, plan: &mut Plan, elements: usize) -> usize {
    const ALIGNMENT: usize = 256;
    let (size, start) = (conv.math.types.a.size(), plan.scratch_bytes.next_multiple_of(ALIGNMENT));
    plan.scratch_bytes = start + elements * size;
    start / size
}

/// A launch of at least so many work-items.
pub fn mover(kernel: &'static str, items: usize, args: Vec<Arg>, device: &Description) -> Launch {
    let group_size = MOVERS.min(device.max_group_size);
    Launch::new(kernel, items.div_ceil(group_size).max(1), group_size, args)
}
