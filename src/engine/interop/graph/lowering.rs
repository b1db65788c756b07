//! Canonicalizes a node into the calls that compute it.

use std::cmp::Reverse;

use super::{GemmEpilogue, Node, Operation, Role, Tensor};
use crate::ops::Op;
use crate::ops::attention::Attention;
use crate::ops::gemm::{Math, canonicalize_with_epilogue};
use crate::ops::map::Map;
use crate::ops::rows::Rows;
use crate::runtime::Scalar;
use crate::types::quantized::RowLayout;
use crate::types::{Description, Dtype, GemmTypes, Layout, View, view};

/// One problem, on operands that are each a region and a layout within it.
pub struct LoweredCall {
    pub op: Op,
    pub operands: Vec<(usize, Dtype, Layout)>,
    pub scalars: Vec<Scalar>,
}

impl Node {
    /// Refuses a node that no kernel can compute on the device.
    pub(super) fn check(&self, device: &Description) -> Result<(), String> {
        self.lower()?.first().map_or(Ok(()), |LoweredCall { op, .. }| {
            let fits = op.defaults(device).iter().any(|config| op.fits(config, device));
            if fits { Ok(()) } else { Err(op.no_kernel_fits(device).to_string()) }
        })
    }

    pub(super) fn lower(&self) -> Result<Vec<LoweredCall>, String> {
        let (op, reals, integers) = match &self.operation {
            Operation::Gemm { epilogue, .. } => return self.lower_gemm(epilogue),
            Operation::Map(expression) => {
                if self.inputs.iter().any(|input| input.dtype != self.output.dtype) {
                    return Err("a map's operands have one type".to_owned());
                }
                let views = Vec::from_iter(self.tensors().map(|tensor| tensor.view.clone()));
                let (map, strides) = Map::canonicalize(expression, self.output.dtype, &views)?;
                (Op::Map(map), vec![], strides)
            }
            Operation::Rows { steps, roles, parameter, magnitude } => {
                let operands = roles.iter().chain([&Role::Y]).zip(self.tensors());
                let operands = Vec::from_iter(operands.map(|(&role, tensor)| (role, tensor.dtype, &tensor.view)));
                let (rows, integers) = Rows::canonicalize(*steps, &operands)?;
                (Op::Rows(rows), vec![*parameter, *magnitude], integers)
            }
            Operation::Attention { scale } => {
                let operands = Vec::from_iter(self.tensors().map(|tensor| (tensor.dtype, &tensor.view)));
                let (attention, strides) = Attention::canonicalize(&operands)?;
                (Op::Attention(attention), vec![*scale], strides)
            }
        };
        // These kernels take their strides as scalars, so only a layout's offset counts.
        let operand = |it: &Tensor| (it.region, it.dtype, Layout { offset: it.view.offset, ..Layout::lines(&[]) });
        let reals = reals.into_iter().map(|real| Scalar::real(real.into(), op.dtype()));
        let scalars = reals.chain(integers.into_iter().map(Scalar::long)).collect();
        Ok(vec![LoweredCall { op, operands: self.tensors().map(operand).collect(), scalars }])
    }

    /// A kernel has one axis of rows and one of batch entries. The rows take the longest axis over which B is
    /// broadcast, as it is over the heads that share K. The batch takes the longest other one, and the rest become
    /// separate calls.
    fn lower_gemm(&self, epilogue: &GemmEpilogue) -> Result<Vec<LoweredCall>, String> {
        let (a, b, c, rank) = (&self.inputs[0], &self.inputs[1], &self.output, self.output.view.shape.len());
        let math = Math { types: GemmTypes::new(a.dtype, Some(b.dtype), Some(c.dtype))?, ..Math::default() };
        let tensors = Vec::from_iter([a, b, c].into_iter().chain(&self.inputs[2..]));
        let last = |tensor: &Tensor, back: usize| (tensor.view.shape[rank - back], tensor.view.strides[rank - back]);
        let (k, depth) = (last(a, 1).0, last(b, 1).0);
        if depth != b.dtype.block_format().map_or(k, |format| RowLayout { format, k }.bytes()) {
            return Err("A and B differ in k".to_owned());
        }

        let mut outer = Vec::from_iter(tensors.iter().map(|tensor| tensor.view.leading(rank - 1)));
        outer[1] = b.view.leading(rank - 2).with_last_axis((last(a, 2).0, 0));
        let outer = view::merged(&outer);
        let mut axes = Vec::from_iter(0..outer[0].shape.len());
        axes.sort_by_key(|&axis| Reverse(outer[0].shape[axis]));
        let rows = axes.iter().position(|&axis| outer[1].strides[axis] == 0).map(|place| axes.remove(place));
        let batch = (!axes.is_empty()).then(|| axes.remove(0));

        let call = |index: ndarray::IxDyn| {
            let layout = |(operand, (tensor, outer)): (usize, (&&Tensor, &View))| {
                let along = |axis: Option<usize>| axis.map_or((1, 0), |axis| (outer.shape[axis], outer.strides[axis]));
                let steps = axes.iter().enumerate().map(|(at, &axis)| index[at] as isize * outer.strides[axis]);
                let (down, across) =
                    if operand == 1 { (last(b, 1), last(b, 2)) } else { (along(rows), last(tensor, 1)) };
                let matrix = Layout::matrix(
                    outer.offset.wrapping_add_signed(steps.sum()),
                    [down.0, across.0],
                    [down.1, across.1],
                );
                let (entries, batch_stride) = along(batch);
                Layout { entries, batch_stride: if entries > 1 { batch_stride } else { 0 }, ..matrix }
            };
            let layouts = tensors.iter().zip(&outer).enumerate().map(layout).collect();
            let inputs = epilogue.roles.iter().copied().zip(self.inputs[2..].iter().map(|input| input.dtype));
            let (gemm, placed) = canonicalize_with_epilogue(layouts, math, inputs, epilogue.expression.clone())?;
            let operands = placed.into_iter().map(|(at, layout)| (tensors[at].region, tensors[at].dtype, layout));
            let scalars = [1.0, 0.0].map(|value| Scalar::real(value, a.dtype)).into();
            Ok(LoweredCall { op: Op::Gemm(gemm), operands: operands.collect(), scalars })
        };
        ndarray::indices(Vec::from_iter(axes.iter().map(|&axis| outer[0].shape[axis]))).into_iter().map(call).collect()
    }
}
