//! Lowers a convolution to the GEMM that a config needs.

use super::{Conv, Geometry, direct, implicit, winograd};
use crate::ops::Op;
use crate::ops::gemm::families::swaps;
use crate::ops::gemm::im2col::mask_bits;
use crate::ops::gemm::{Gemm, GemmFamily};
use crate::ops::problem::{Problem, require};
use crate::types::dtype::WIDEST_LOAD;
use crate::types::{Arg, Config, Description, Launch, Plan};

/// The work-group size of a [`copy_launch`].
const COPY_THREADS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The input is a matrix already, for each image or each group.
    Plain,
    /// A loader gathers the im2col matrix from the input.
    Im2col,
    /// The loader gathers it from a copy in which each pixel's channels lie together, in whole vectors.
    ChannelBlocks,
    /// One GEMM for each point of the transformed tiles.
    Winograd,
}

pub struct Lowered<'a> {
    pub conv: &'a Conv,
    pub form: Form,
    pub gemm: Gemm,
    /// The GEMM's config. For Winograd, it is of the inner family.
    pub config: Config,
}

impl Conv {
    pub(super) fn lower(&self, config: &Config) -> Result<Lowered<'_>, String> {
        require(!direct::owns(config), || "it is not a GEMM family".to_owned())?;
        let inner = winograd::inner_config(config);
        let form = if inner.is_some() { Form::Winograd } else { self.implicit_form(config)? };
        require(inner.is_none() || self.permits_winograd(), || {
            let filters = "3x3 and 5x5 filters of f32 or f64 in NCHW, with no stride or dilation";
            format!("Winograd's algorithm must be permitted, and is for {filters}")
        })?;
        Ok(Lowered { conv: self, form, gemm: self.gemm(form), config: inner.unwrap_or_else(|| config.clone()) })
    }

    /// The form that the portable families take.
    pub(super) fn portable_form(&self) -> Form {
        let Geometry { batch, channels_last, .. } = self.geometry;
        if self.geometry.is_pointwise() && (batch == 1 || channels_last) { Form::Plain } else { Form::Im2col }
    }

    fn implicit_form(&self, config: &Config) -> Result<Form, String> {
        let (geometry, family) = (&self.geometry, GemmFamily::of(config)?);
        // In NCHW, the batch entries of a plain GEMM are images or groups, and cannot be both.
        let is_plain = geometry.is_pointwise() && geometry.batch.min(geometry.groups) <= 1;
        let [channels, pixels] = [geometry.per_group()[1].max(1), geometry.areas()[1]]
            .map(|length| self.alignment(length) as usize * self.math.types.a.size());
        let gains_by_gathering = pixels < WIDEST_LOAD && self.math.types.a.size() == 2 && !swaps(config);
        if !family.supports_im2col || (family.loads_with_tma && is_plain && !gains_by_gathering) {
            return Ok(if is_plain { Form::Plain } else { self.portable_form() });
        }
        let narrowest = family.narrowest_load as usize;
        let has_vectors = channels >= if family.loads_with_tma { WIDEST_LOAD } else { narrowest }
            && (geometry.channels_last || geometry.is_pointwise() && pixels >= narrowest);
        Ok(match self.portable_form() {
            Form::Im2col if family.narrowest_load > 1 && !has_vectors => Form::ChannelBlocks,
            form => form,
        })
    }

    pub(super) fn gemm(&self, form: Form) -> Gemm {
        if form == Form::Winograd { winograd::gemm(self) } else { implicit::gemm(self, form) }
    }
}

impl Lowered<'_> {
    pub fn plan(&self, device: &Description) -> Result<Plan, String> {
        self.complete(self.gemm.plan_kernel(&self.config, device)?, device)
    }

    /// A plain GEMM uses its own smoke test. Any other form gets the same kind of filter on just enough small images.
    pub fn smoke_test(&self, device: &Description) -> Result<(Op, Plan), String> {
        let Self { conv, form, gemm, config } = self;
        if *form == Form::Plain {
            return gemm.smoke_test(config, device);
        }
        let [m, n, k] = gemm.smoke_test_size(config, device)?.map(|size| size as usize);
        let (small, columns) = match form {
            Form::Winograd => {
                // The GEMM may be swapped.
                let small = conv.geometry.shrunk([m.max(n), k]);
                (small, m.max(n) / winograd::tiles(&small).iter().product::<usize>())
            }
            _ => {
                // The filter of a gradient is as large as an image.
                let short = conv.geometry.with_short_filter(mask_bits(conv.geometry.windows.len()));
                let (filters, pixels) = if short.channels_last { (n, m) } else { (m, n) };
                let small = short.shrunk([filters, k / short.areas()[0]]);
                (small, pixels / small.areas()[2])
            }
        };
        let small = Conv { geometry: Geometry { batch: columns + 2, ..small }, ..(*conv).clone() };
        small.geometry.check()?;
        let lowered = Lowered { conv: &small, form: *form, gemm: small.gemm(*form), config: config.clone() };
        let plan = lowered.complete(lowered.gemm.plan_smoke_test(config, device)?, device)?;
        Ok((Op::Conv(small), plan))
    }

    /// The estimated time, if the config fits, in the unit of [`GemmFamily::time`].
    pub fn time(&self, device: &Description) -> Option<f64> {
        let (launches, elements) = match self.form {
            Form::Plain | Form::Im2col => (0.0, 0),
            Form::ChannelBlocks => (1.0, implicit::moved_to_blocks(self.conv)),
            Form::Winograd => (2.0, winograd::moved(self.conv)),
        };
        let bytes = elements as f64 * self.conv.math.types.a.size() as f64;
        let copying = bytes * device.costs.copied_byte / f64::from(device.compute_units());
        Some(self.gemm.time(&self.config, device)? + launches * device.costs.copy_launch + copying)
    }

    /// Turns the GEMM's plan into the convolution's.
    fn complete(&self, mut plan: Plan, device: &Description) -> Result<Plan, String> {
        let (conv, own_scratch) = (self.conv, plan.scratch_bytes);
        implicit::check_padded(conv, self.form)?;
        match self.form {
            Form::Winograd => winograd::add_transforms(conv, &mut plan, device),
            form => implicit::bind(conv, form, &mut plan, device),
        }
        let operands = conv.tensors().iter().map(|(.., shape)| shape.iter().product::<usize>()).sum::<usize>();
        let room = device.memory.saturating_sub((operands * conv.math.types.a.size()) as u64).min(device.max_buffer);
        require(plan.scratch_bytes == own_scratch || plan.scratch_bytes as u64 <= room, || {
            format!("it needs {} bytes of scratch, of {room}", plan.scratch_bytes)
        })?;
        Ok(plan)
    }
}

/// Adds this many elements to a plan's scratch, and returns the index of the first.
pub fn reserve(conv: &Conv, plan: &mut Plan, elements: usize) -> usize {
    const ALIGNMENT: usize = 256;
    let (size, start) = (conv.math.types.a.size(), plan.scratch_bytes.next_multiple_of(ALIGNMENT));
    plan.scratch_bytes = start + elements * size;
    start / size
}

/// A launch that only moves or transforms data, with at least this many work-items.
pub fn copy_launch(kernel: &'static str, work_items: usize, args: Vec<Arg>, device: &Description) -> Launch {
    let group_size = COPY_THREADS.min(device.safe_group_size());
    Launch::new(kernel, work_items.div_ceil(group_size).max(1), group_size, args)
}
