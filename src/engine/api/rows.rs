//! Calls on the rows of a tensor: softmax, normalizations, RoPE, gathers and scatters.

use std::collections::HashSet;

use ndarray::{Dimension, IxDyn};

use crate::engine::dispatch::Executor;
use crate::engine::memory::{OnDevice, Source};
use crate::engine::{DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::rows::{Indexing, Normalization, Role, Rope, Rows, Steps};
use crate::runtime::{Binding, Scalar};
use crate::types::{Dtype, Plain, Value, View};

/// The pairs of elements that [`rope`](OptimizedKernelEngine::rope) rotates, for d frequencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RopePairs {
    /// Elements i and i + d, as in GPT-NeoX, Qwen, and Llama on Hugging Face.
    Halves,
    /// Elements 2i and 2i + 1, as in GPT-J, and Llama in GGUF.
    Interleaved,
}

/// An operand as a row operation sees it.
type Seen<'a> = (Role, Dtype, View, Binding<'a>);

fn seen<T: Value>(role: Role, tensor: &OnDevice<T>, view: View) -> Seen<'_> {
    (role, T::Plain::DTYPE, view, tensor.binding())
}

impl OptimizedKernelEngine {
    /// Enqueues the softmax of `scale * x + mask` along the last axis. The mask is broadcast to `x`.
    ///
    /// ```
    /// use gemm_tune::{OptimizedKernelEngine, ndarray::array};
    ///
    /// let engine = OptimizedKernelEngine::new()?;
    /// let mask = array![0.0, 0.0, f32::NEG_INFINITY];
    /// let y = engine.softmax(&array![[3.0_f32, 3.0, 9.0]], 1.0, Some(&mask))?;
    /// assert_eq!(y.to_array()?, array![[0.5, 0.5, 0.0]].into_dyn());
    /// # Ok::<(), gemm_tune::Error>(())
    /// ```
    pub fn softmax<T: Value>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        scale: f64,
        mask: Option<&dyn Tensor<T>>,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        self.normalize(Normalization::Softmax, x.as_source(), scale, &[(Role::Mask, mask)])
    }

    /// Enqueues `x / sqrt(mean(x²) + epsilon) * weight`, with the mean along the last axis. The weight is broadcast.
    pub fn rms_norm<T: Value>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        weight: Option<&dyn Tensor<T>>,
        epsilon: f64,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        self.normalize(Normalization::Rms, x.as_source(), epsilon, &[(Role::Weight, weight)])
    }

    /// Enqueues the [`rms_norm`](Self::rms_norm) of `x - mean(x)`, plus a bias that is broadcast too.
    pub fn layer_norm<T: Value>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        weight: Option<&dyn Tensor<T>>,
        bias: Option<&dyn Tensor<T>>,
        epsilon: f64,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        self.normalize(Normalization::Layer, x.as_source(), epsilon, &[(Role::Weight, weight), (Role::Bias, bias)])
    }

    /// Enqueues a rotary position embedding: pair i of a row is rotated by the angle `position * frequencies[i]`.
    ///
    /// The positions are broadcast to all axes of `x` but the last. The frequencies are a vector of `f32`, or of `f64`
    /// if `x` is. Elements beyond their pairs are copied.
    pub fn rope<T: Value, F: Value>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        positions: &(impl Tensor<i32> + ?Sized),
        frequencies: &(impl Tensor<F> + ?Sized),
        pairs: RopePairs,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let executor = self.executor()?;
        let (x, positions) =
            (rows_of(executor, "x", x.as_source())?, executor.input("positions", positions.as_source())?);
        let frequencies = executor.dense_input("frequencies", frequencies.as_source())?;
        let &[count] = frequencies.shape() else {
            return Err(Error::Shape(format!(
                "the frequencies have shape {:?}, but must be a vector",
                frequencies.shape()
            )));
        };
        let (y, outer) = (OnDevice::allocate(&executor.memory, "the result", x.shape())?, x.shape().len() - 1);
        let each_row = broadcast(Role::Positions, &positions.view, &x.shape()[..outer])?;
        let operands = [
            seen(Role::X, &x, x.view.clone()),
            seen(Role::Positions, &positions, each_row.with_last_axis((x.shape()[outer], 0))),
            seen(Role::Frequencies, &frequencies, frequencies.view.clone()),
            seen(Role::Y, &y, y.view.clone()),
        ];
        let rope = Some(Rope { rotated: 2 * count, is_interleaved: pairs == RopePairs::Interleaved });
        run(executor, Steps { rope, ..Steps::default() }, 0.0, &operands).map(|()| y)
    }

    /// Enqueues `table[indices]`: the entries of the table's first axis that the indices name, in the indices' shape.
    ///
    /// An index outside the table is an error if the indices are on the host. On the device, it gives a row of NaN.
    pub fn gather_rows<T: Value>(
        &self,
        table: &(impl Tensor<T> + ?Sized),
        indices: &(impl Tensor<i32> + ?Sized),
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let executor = self.executor()?;
        let table = executor.input("the table", table.as_source())?;
        let indices = checked_indices(executor, Indexing::Gather, indices.as_source(), table.shape())?;
        let y = OnDevice::allocate(&executor.memory, "the result", &[indices.shape(), &table.shape()[1..]].concat())?;
        move_rows(executor, Indexing::Gather, [&table, &y], &indices).map(|()| y)
    }

    /// Enqueues `table[indices] = rows`, as a write to a KV cache does. The rows are broadcast.
    ///
    /// Indices on the host must be distinct, and inside the table. On the device, an index outside it writes nothing,
    /// and a repeated one leaves a mix of its rows.
    pub fn scatter_rows<T: Value, D: Dimension>(
        &self,
        rows: &(impl Tensor<T> + ?Sized),
        indices: &(impl Tensor<i32> + ?Sized),
        table: &mut DeviceTensor<T, D>,
    ) -> Result<()> {
        let executor = self.executor()?;
        let table = executor.input("the table", Source::Device(table.clone().into_dyn()))?;
        table.view.check_writable("the table")?;
        let indices = checked_indices(executor, Indexing::Scatter, indices.as_source(), table.shape())?;
        let mut rows = executor.input("the rows", rows.as_source())?;
        if rows.resident.may_overlap(&table.resident) {
            rows = self.copy(&rows)?;
        }
        let view = broadcast(Role::X, &rows.view, &[indices.shape(), &table.shape()[1..]].concat())?;
        move_rows(executor, Indexing::Scatter, [&table, &rows.viewed(view)], &indices)
    }

    fn normalize<T: Value>(
        &self,
        normalization: Normalization,
        x: Source<'_, T>,
        parameter: f64,
        others: &[(Role, Option<&dyn Tensor<T>>)],
    ) -> Result<OnDevice<T>> {
        if normalization != Normalization::Softmax && !(0.0..f64::INFINITY).contains(&parameter) {
            return Err(Error::invalid("epsilon", &parameter.to_string(), "it must be finite, and at least 0"));
        }
        let executor = self.executor()?;
        let mut tensors = vec![(Role::X, rows_of(executor, "x", x)?)];
        let shape = tensors[0].1.shape().to_vec();
        for (role, other) in others.iter().filter_map(|&(role, other)| Some((role, other?))) {
            let other = executor.input(role.name(), other.as_source())?;
            let repeated = other.viewed(broadcast(role, &other.view, &shape)?);
            tensors.push((role, rows_of(executor, role.name(), Source::Device(repeated))?));
        }
        let y = OnDevice::allocate(&executor.memory, "the result", &shape)?;
        tensors.push((Role::Y, y.clone()));
        let operands = Vec::from_iter(tensors.iter().map(|(role, tensor)| seen(*role, tensor, tensor.view.clone())));
        run(executor, Steps { normalization: Some(normalization), ..Steps::default() }, parameter, &operands)
            .map(|()| y)
    }
}

/// Puts a tensor on the device with contiguous rows, which may take a copy.
fn rows_of<T: Value>(executor: &Executor, name: &'static str, source: Source<'_, T>) -> Result<OnDevice<T>> {
    let tensor = executor.input(name, source)?;
    match tensor.view.axes().last() {
        None => Err(Error::Shape(format!("{name} is one number, but must have rows"))),
        Some((..=1, _) | (_, 1)) => Ok(tensor),
        Some(_) => executor.dense_input(name, Source::Device(tensor)),
    }
}

fn broadcast(role: Role, view: &View, shape: &[usize]) -> Result<View> {
    let name = if role == Role::X { "the rows" } else { role.name() };
    let refusal = || Error::Shape(format!("{name} of shape {:?} cannot be broadcast to {shape:?}", view.shape));
    view.broadcast(shape).ok_or_else(refusal)
}

fn checked_indices(
    executor: &Executor,
    indexing: Indexing,
    indices: Source<'_, i32>,
    table: &[usize],
) -> Result<OnDevice<i32>> {
    let &rows = table.first().ok_or_else(|| Error::Shape("the table is one number, but must have rows".to_owned()))?;
    let refuse = |index: i32, cause: String| Err(Error::invalid("index", &index.to_string(), cause));
    if let Source::Host(array) = &indices {
        let mut written = HashSet::new();
        for &index in array {
            if !usize::try_from(index).is_ok_and(|index| index < rows) {
                return refuse(index, format!("the table has {rows} rows, numbered from 0"));
            } else if indexing == Indexing::Scatter && !written.insert(index) {
                return refuse(index, "its row would be written twice".to_owned());
            }
        }
    } else if rows == 0 && !indices.shape().contains(&0) {
        return Err(Error::Shape("the table has no rows".to_owned()));
    }
    executor.input("the indices", indices)
}

/// Copies between a table and `rows`, whose first axes are those of the indices.
fn move_rows<T: Value>(
    executor: &Executor,
    indexing: Indexing,
    [table, rows]: [&OnDevice<T>; 2],
    indices: &OnDevice<i32>,
) -> Result<()> {
    let rest = &table.shape()[1..];
    let each = rest.iter().fold(indices.view.clone(), |view, &length| view.with_last_axis((length, 0)));
    let mut views = [table.view.as_table(indices.shape()), rows.view.clone(), each];
    // Without contiguous rows, each element is a row.
    if rest.is_empty() || views[..2].iter().any(|view| view.strides.last() != Some(&1)) {
        views = views.map(|view| view.with_last_axis((1, 1)));
    }
    let [in_table, in_rows, each] = views;
    let (table, rows, indices) =
        (|role| seen(role, table, in_table), |role| seen(role, rows, in_rows), seen(Role::Indices, indices, each));
    let operands = match indexing {
        Indexing::Gather => [table(Role::X), indices, rows(Role::Y)],
        Indexing::Scatter => [rows(Role::X), indices, table(Role::Y)],
    };
    run(executor, Steps { indexing: Some(indexing), ..Steps::default() }, 0.0, &operands)
}

fn run(executor: &Executor, steps: Steps, parameter: f64, operands: &[Seen<'_>]) -> Result<()> {
    if operands[operands.len() - 1].2.is_empty() {
        return Ok(());
    }
    let described = Vec::from_iter(operands.iter().map(|(role, dtype, view, _)| (*role, *dtype, view)));
    let (rows, integers) = Rows::canonicalize(steps, &described).map_err(Error::Shape)?;
    let reals = [parameter, 1.0].map(|real| Scalar::real(real, operands[0].1));
    let scalars = Vec::from_iter(reals.into_iter().chain(integers.into_iter().map(Scalar::long)));
    executor.run(&Op::Rows(rows), &Vec::from_iter(operands.iter().map(|operand| operand.3)), &scalars, None)
}
