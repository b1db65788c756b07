//! The forward and backward passes of a problem, as calls on named buffers.

use super::manifest::{Arg, Role};
use super::recorder::{Call, Recorder, Tensor};
use crate::error::{Error, Result};
use crate::ops::gradient::{self, EpilogueBackward, conv, gemm, stream};
use crate::ops::{Op, Operand};
use crate::types::View;

/// One call, whose operands are the routine's.
pub fn forward(op: &Op) -> Result<Recorder> {
    let (recorder, operands) = (Recorder::new(op), op.operands());
    let (_, output) = declare(&recorder, op)?;
    let last = operands[operands.len() - 1];
    recorder.publish(&output, &last.name.to_lowercase(), Role::Output, last.dtype);
    let mut scalars = match op {
        Op::Gemm(_) | Op::Rows(_) => vec![Arg::Scalar("alpha"), Arg::Scalar("beta")],
        Op::Conv(_) => vec![recorder.number(1.0), recorder.number(0.0)],
        Op::Map(_) | Op::Reduce(_) | Op::Sort(_) => Vec::new(),
        Op::Attention(_) => vec![Arg::Scalar("alpha")],
    };
    scalars.extend(op.strides().into_iter().map(Arg::I64));
    let operands = operands.iter().map(|operand| operand.layout).enumerate().collect();
    recorder.calls.borrow_mut().push(Call { op: op.clone(), operands, scalars });
    Ok(recorder)
}

/// Computes the gradient of every input from the inputs and the output's gradient. The gradient of `a` is named `da`.
pub fn backward(op: &Op) -> Result<Recorder> {
    let recorder = Recorder::new(op);
    let (calls, operands, [dtype, output_dtype]) = (&recorder, op.operands(), op.dtypes());
    gradient::check_dtype(dtype)?;
    if output_dtype != dtype || !op.has_uniform_inputs() {
        return Err(Error::invalid("problem", &op.to_string(), "a gradient takes operands of one type"));
    }
    let name = |operand: &Operand| format!("d{}", operand.name.to_lowercase());
    let (inputs, dy) = declare(calls, op)?;
    calls.publish(&dy, &name(&operands[inputs.len()]), Role::Input, dtype);

    let epilogue = op.epilogue().cloned().unwrap_or_default();
    let parts = || (epilogue.complete(), epilogue.positions().0.map(|input| input.map(|at| inputs[at].clone())));
    let with_epilogue = |factors: [Result<Tensor>; 2], backward: &EpilogueBackward<usize>| {
        let input_gradients = epilogue.inputs.iter().map(|input| backward.input(calls, input.role));
        factors.into_iter().chain(input_gradients).collect::<Result<Vec<_>>>()
    };
    let gradients = match op {
        Op::Gemm(_) => {
            let backward = gemm::Backward::new(calls, [0, 1].map(|at| inputs[at].clone()), parts(), dy)?;
            // A gradient has its operand's layout, so that one elementwise kernel can update the operand.
            let gradient_of = |at: usize| {
                let gradient = calls.buffer(dtype, operands[at].end(), inputs[at].view.clone());
                backward.input_into(calls, at, &gradient).map(|()| gradient)
            };
            with_epilogue([0, 1].map(gradient_of), &backward.epilogue)?
        }
        Op::Conv(problem) => {
            let factors = ((*problem.geometry()).into(), [0, 1].map(|at| inputs[at].clone()));
            let backward = conv::Backward::new(calls, factors, parts(), dy)?;
            with_epilogue([backward.input(calls), backward.filters(calls)], &backward.epilogue)?
        }
        Op::Map(map) => {
            let named: Vec<_> = map.expression().variables().into_iter().zip(&inputs).collect();
            let gradient_of = |&(name, input): &(&str, &Tensor)| {
                stream::of_map(calls, &map.expression().derivative(name), &named, input.shape(), &dy)
            };
            named.iter().map(gradient_of).collect::<Result<_>>()?
        }
        Op::Reduce(reduce) => {
            vec![stream::of_reduction(calls, reduce.reduction(), (inputs[0].shape(), || Ok(inputs[0].clone())), &dy)?]
        }
        Op::Rows(_) | Op::Attention(_) | Op::Sort(_) => {
            return Err(Error::invalid("problem", &op.to_string(), "it has no gradient"));
        }
    };
    gradients.iter().zip(&operands).for_each(|(gradient, of)| calls.publish(gradient, &name(of), Role::Output, dtype));
    Ok(recorder)
}

/// Gives each operand a buffer. Returns the inputs, which are published, and the output, which is not.
fn declare(recorder: &Recorder, op: &Op) -> Result<(Vec<Tensor>, Tensor)> {
    let operands = op.operands();
    let refuse = |cause: &str| Err(Error::invalid("problem", &op.to_string(), cause));
    if matches!(op, Op::Conv(conv) if conv.keeps_filters()) {
        let cause = "only the library transforms filters ahead of time, so write winograd in place of winograd=kept";
        return refuse(cause);
    }
    if operands.iter().any(|operand| operand.layout.is_empty()) {
        return refuse("one of its operands has no elements");
    }
    if operands.iter().any(|operand| operand.bytes() > 1 << 48) {
        return refuse("one of its operands is larger than any device's memory");
    }
    let declare = |(operand, view): (&Operand, View)| {
        recorder.buffer(operand.dtype, operand.end(), View { offset: operand.layout.offset, ..view })
    };
    let mut inputs: Vec<Tensor> = operands.iter().zip(views(op)).map(declare).collect();
    let output = inputs.remove(inputs.len() - 1);
    for (input, operand) in inputs.iter().zip(&operands) {
        recorder.publish(input, &operand.name.to_lowercase(), Role::Input, operand.dtype);
    }
    Ok((inputs, output))
}

/// A problem's operands, with the axes that the user sees. An axis along which an operand is broadcast has length 1.
fn views(op: &Op) -> Vec<View> {
    match op {
        Op::Gemm(_) => {
            let view = |Operand { layout, .. }: Operand| View::of(&layout, if layout.entries > 1 { 3 } else { 2 });
            op.operands().into_iter().map(view).collect()
        }
        Op::Conv(conv) => {
            let (geometry, ([bias, residual], _)) = (conv.geometry(), conv.epilogue().positions());
            let (x, w, y) = (geometry.x_shape(), geometry.w_shape(), geometry.y_shape());
            let filters = [geometry.filters];
            let shapes = [Some(&x[..]), Some(&w), bias.and(Some(&filters)), residual.and(Some(&y)), Some(&y)];
            shapes.into_iter().flatten().map(View::dense).collect()
        }
        Op::Map(map) => {
            let length = |(length, stride): (usize, isize)| if stride == 0 { 1 } else { length };
            map.views().into_iter().map(|view| View { shape: view.axes().map(length).collect(), ..view }).collect()
        }
        Op::Reduce(reduce) => reduce.shapes().iter().map(|shape| View::dense(shape)).collect(),
        Op::Rows(_) | Op::Attention(_) | Op::Sort(_) => {
            op.operands().iter().map(|operand| View::of(&operand.layout, 2)).collect()
        }
    }
}
