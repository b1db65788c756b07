//! Canonicalizes a node into the calls that compute it.

use std::cmp::Reverse;

use super::{GemmEpilogue, Node, Operation, Role, Tensor};
use crate::ops::Op;
use crate::ops::attention::Attention;
use crate::ops::gemm::{Math, canonicalize_with_epilogue, grouped_problem};
use crate::ops::map::Map;
use crate::ops::rows::Rows;
use crate::ops::sort::Sort;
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
            Operation::Gemm { epilogue, is_grouped: false, .. } => return self.lower_gemm(epilogue),
            Operation::Gemm { epilogue, .. } => return self.lower_grouped_gemm(epilogue).map(|call| vec![call]),
            Operation::Experts { .. } => return Err("a mixture of experts must be expanded first".to_owned()),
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
            Operation::Sort(order) => {
                let (keys, shape) = (&self.inputs[0], &self.inputs[0].view.shape);
                let (&length, outer) = shape.split_last().ok_or("it needs at least one axis")?;
                let op = Op::Sort(Sort::new(outer.iter().product(), length, *order)?);
                if op.dtypes() != [keys.dtype, self.output.dtype] || self.tensors().any(|it| !it.view.is_dense()) {
                    return Err(format!("{op} takes dense keys of {}, and gives dense i32", op.dtype()));
                }
                (op, vec![], vec![])
            }
        };
        // These kernels take their strides as scalars, so only a layout's offset counts.
        let operand = |it: &Tensor| (it.region, it.dtype, Layout { offset: it.view.offset, ..Layout::lines(&[]) });
        let reals = reals.into_iter().map(|real| Scalar::real(real.into(), op.dtype()));
        let scalars = reals.chain(integers.into_iter().map(Scalar::long)).collect();
        Ok(vec![LoweredCall { op, operands: self.tensors().map(operand).collect(), scalars }])
    }

    /// The types of a GEMM whose A and B agree.
    fn gemm_math(&self) -> Result<Math, String> {
        let (a, b) = (&self.inputs[0], &self.inputs[1]);
        let [k, depth] = [a, b].map(|tensor| tensor.view.shape[tensor.view.shape.len() - 1]);
        if depth != b.dtype.block_format().map_or(k, |format| RowLayout { format, k }.bytes()) {
            return Err("A and B differ in k".to_owned());
        }
        Ok(Math { types: GemmTypes::new(a.dtype, Some(b.dtype), Some(self.output.dtype))?, ..Math::default() })
    }

    fn lower_grouped_gemm(&self, GemmEpilogue { roles, expression }: &GemmEpilogue) -> Result<LoweredCall, String> {
        let [a, b, sizes, of_epilogue @ ..] = &self.inputs[..] else { return Err("it needs its sizes".to_owned()) };
        let mut of_epilogue = Vec::from_iter(roles.iter().copied().zip(of_epilogue));
        of_epilogue.sort_by_key(|(role, _)| *role as usize);
        let tensors =
            [a, b].into_iter().chain(of_epilogue.iter().map(|(_, input)| *input)).chain([sizes, &self.output]);
        let operand = |it: &Tensor| it.view.as_layout().map(|layout| (it.region, it.dtype, layout));
        let mut operands = tensors.map(operand).collect::<Option<Vec<_>>>().ok_or("an operand has too many axes")?;
        operands[1].2 = operands[1].2.t();

        let layouts = Vec::from_iter(operands.iter().map(|operand| operand.2));
        let inputs = of_epilogue.iter().map(|(role, input)| (*role, input.dtype));
        let op = Op::Gemm(grouped_problem(&layouts, self.gemm_math()?, inputs, expression.clone())?);
        Ok(LoweredCall { op, operands, scalars: plain_scalars(a.dtype) })
    }

    /// A kernel has one axis of rows and one of batch entries. The rows take the longest axis over which B is
    /// broadcast, as it is over the heads that share K. The batch takes the longest other one, and the rest become
    /// separate calls.
    fn lower_gemm(&self, epilogue: &GemmEpilogue) -> Result<Vec<LoweredCall>, String> {
        let (a, b, c, rank) = (&self.inputs[0], &self.inputs[1], &self.output, self.output.view.shape.len());
        let (math, tensors) = (self.gemm_math()?, Vec::from_iter([a, b, c].into_iter().chain(&self.inputs[2..])));
        let last = |tensor: &Tensor, back: usize| (tensor.view.shape[rank - back], tensor.view.strides[rank - back]);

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
            Ok(LoweredCall { op: Op::Gemm(gemm), operands: operands.collect(), scalars: plain_scalars(a.dtype) })
        };
        ndarray::indices(Vec::from_iter(axes.iter().map(|&axis| outer[0].shape[axis]))).into_iter().map(call).collect()
    }
}

/// An alpha of 1 and a beta of 0.
fn plain_scalars(dtype: Dtype) -> Vec<Scalar> {
    [1.0, 0.0].map(|value| Scalar::real(value, dtype)).into()
}
