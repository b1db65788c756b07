//! Records the calls that a routine makes, and the buffers that they use. It chooses no kernel.

use std::cell::RefCell;

use super::manifest::{self, Arg, Role};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Conv, Geometry};
use crate::ops::gemm::{Math, canonicalize};
use crate::ops::gradient::conv::Convolves;
use crate::ops::gradient::gemm::Multiplies;
use crate::ops::gradient::{Calls, Named, Placed};
use crate::ops::map::Map;
use crate::ops::reduce::{Reduce, Reduction};
use crate::types::{Dtype, Expr, Layout, View, view};

/// A tensor in the buffer with this index.
pub type Tensor = Placed<usize>;

/// A canonical problem, with its operands in a routine's buffers.
pub struct Call {
    pub op: Op,
    pub operands: Vec<(usize, Layout)>,
    pub scalars: Vec<Arg>,
}

pub struct Recorder {
    /// The types and precision of the routine's own problem, which all its calls share.
    math: Math,
    winograd: bool,
    pub buffers: RefCell<Vec<manifest::Buffer>>,
    pub calls: RefCell<Vec<Call>>,
}

impl Recorder {
    pub fn new(op: &Op) -> Self {
        let math = Math::new(op.dtype(), op.precision());
        let winograd = matches!(op, Op::Conv(conv) if conv.permits_winograd());
        Self { math, winograd, buffers: RefCell::default(), calls: RefCell::default() }
    }

    /// A tensor in a new buffer of so many elements, which is scratch until it is [published](Self::publish).
    pub fn buffer(&self, dtype: Dtype, elements: usize, view: View) -> Tensor {
        let mut buffers = self.buffers.borrow_mut();
        // WebGPU binds whole words.
        let (name, bytes) = (format!("temporary_{}", buffers.len()), (elements * dtype.size()).next_multiple_of(4));
        buffers.push(manifest::Buffer { name, role: Role::Scratch, bytes, tensor: None });
        Tensor { buffer: buffers.len() - 1, view }
    }

    /// Makes a tensor's buffer one of the routine's inputs or outputs.
    pub fn publish(&self, tensor: &Tensor, name: &str, role: Role, dtype: Dtype) {
        let (buffer, View { offset, shape, strides }) =
            (&mut self.buffers.borrow_mut()[tensor.buffer], tensor.view.clone());
        (buffer.name, buffer.role) = (name.to_owned(), role);
        buffer.tensor = Some(manifest::Tensor {
            dtype: dtype.to_string(),
            shape: shape.to_vec(),
            strides: strides.to_vec(),
            offset,
        });
    }

    /// Records a call other than a GEMM, whose operands have layouts of their own.
    fn call(&self, op: Op, operands: &[&Tensor], scalars: Vec<Arg>) {
        let layout = |tensor: &Tensor| Layout { offset: tensor.view.offset, ..Layout::lines(tensor.shape()) };
        let operands = operands.iter().map(|tensor| (tensor.buffer, layout(tensor))).collect();
        self.calls.borrow_mut().push(Call { op, operands, scalars });
    }

    /// A constant alpha or beta, in the type that a GEMM takes.
    pub fn number(&self, value: f64) -> Arg {
        if self.math.types.a.is_double() { Arg::F64(value) } else { Arg::F32(value as f32) }
    }

    /// Whether a tensor is row-major with no gaps, and aligned for the widest load.
    fn is_contiguous(&self, tensor: &Tensor) -> bool {
        tensor.view.is_dense() && tensor.view.offset.is_multiple_of(self.math.types.a.widest_load() as usize)
    }

    fn contiguous(&self, tensor: &Tensor) -> Result<Tensor> {
        match self.is_contiguous(tensor) {
            true => Ok(tensor.clone()),
            false => self.filled(tensor.shape(), |copy| self.copy_into(tensor, copy)),
        }
    }
}

impl Calls for Recorder {
    type Buffer = usize;

    fn allocate(&self, shape: &[usize]) -> Result<Tensor> {
        Ok(self.buffer(self.math.types.a, shape.iter().product(), View::dense(shape)))
    }

    fn map_into(&self, expression: &Expr, inputs: &Named<'_, Self>, output: &Tensor) -> Result<()> {
        let invalid = |cause: String| Error::invalid("map", &expression.to_string(), cause);
        let input = |name: &str| Ok(inputs[expression.position(name, inputs)?].1);
        let operands = expression.variables().into_iter().map(input).chain([Ok(output)]).collect::<Result<Vec<_>>>()?;
        let views: Option<Vec<View>> = operands.iter().map(|tensor| tensor.view.broadcast(output.shape())).collect();
        let views = views.ok_or_else(|| invalid("its inputs do not fill its output".to_owned()))?;
        let (map, strides) = Map::canonicalize(expression, self.math.types.a, &views).map_err(invalid)?;
        self.call(Op::Map(map), &operands, strides.into_iter().map(Arg::I64).collect());
        Ok(())
    }

    fn reduce_into(&self, reduction: Reduction, input: &Tensor, output: &Tensor) -> Result<()> {
        if view::elements(input.shape()) == view::elements(output.shape()) {
            return self.copy_into(input, output);
        }
        let axes: Vec<_> =
            input.shape().iter().zip(output.shape()).map(|(&length, &left)| (length, left == 1)).collect();
        let reduce = Reduce::new(reduction, self.math.types.a, &axes).map_err(Error::Shape)?;
        self.call(Op::Reduce(reduce), &[&self.contiguous(input)?, output], Vec::new());
        Ok(())
    }
}

impl Multiplies for Recorder {
    fn multiply_into(&self, a: &Tensor, b: &Tensor, c: &Tensor) -> Result<()> {
        let layout = |tensor: &Tensor| {
            tensor.view.as_layout().ok_or_else(|| Error::Shape("it is not a batch of matrices".to_owned()))
        };
        let mut layouts = [layout(a)?, layout(b)?, layout(c)?];
        let (gemm, swapped) = canonicalize(&mut layouts, self.math);
        let buffers = if swapped { [b, a, c] } else { [a, b, c] }.map(|tensor| tensor.buffer);
        let (operands, scalars) =
            (buffers.into_iter().zip(layouts).collect(), vec![Arg::Scalar("alpha"), self.number(0.0)]);
        self.calls.borrow_mut().push(Call { op: Op::Gemm(gemm), operands, scalars });
        Ok(())
    }
}

impl Convolves for Recorder {
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, [x, w, y]: [&Tensor; 3]) -> Result<()> {
        if !self.is_contiguous(y) {
            let result = self.filled(y.shape(), |result| self.convolve_into(geometry, winograd, [x, w, result]))?;
            return self.copy_into(&result, y);
        }
        let conv = Conv::new(*geometry, self.math, winograd && self.winograd).map_err(Error::Shape)?;
        let scalars = vec![self.number(1.0), self.number(0.0)];
        self.call(Op::Conv(conv), &[&self.contiguous(x)?, &self.contiguous(w)?, y], scalars);
        Ok(())
    }
}
