//! What shape inference knows of a tensor: its element type, its shape and, if it is small, its values.

use half::{bf16, f16};
use ndarray::ArrayD;

use crate::onnx::Values;
use crate::onnx::element::ElementType;
use crate::onnx::stored::Stored;

/// Wide enough that no rule overflows: each starts from numbers of 64 bits, and multiplies at most two.
pub type Size = i128;

/// The most elements of a tensor whose values are propagated. Only short lists take part in computing shapes.
pub const MAX_VALUES: usize = 256;
pub const MAX_RANK: usize = 16;

/// `f64` represents every integer below this exactly. Dimensions and element counts are kept below it.
const EXACT: Size = 1 << 53;

#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    pub element: ElementType,
    pub shape: Vec<Size>,
    /// In row-major order. Integers beyond `EXACT`, which mean "to the end" in a `Slice`, are copied but take no part
    /// in arithmetic.
    pub values: Option<Vec<f64>>,
}

impl TensorInfo {
    pub fn new(element: ElementType, shape: Vec<Size>) -> Result<Self, String> {
        if shape.len() > MAX_RANK {
            Err(format!("a tensor has more than {MAX_RANK} axes"))
        } else if shape.iter().any(|size| *size < 0) {
            Err(format!("the shape {shape:?} has a negative size"))
        } else if shape.iter().fold(1, |count: Size, size| count.saturating_mul(*size.max(&1))) >= EXACT {
            Err(format!("the shape {shape:?} is too large"))
        } else {
            Ok(Self { element, shape, values: None })
        }
    }

    pub fn list(element: ElementType, values: impl Iterator<Item = f64>) -> Result<Self, String> {
        let values = Vec::from_iter(values);
        Ok(Self::new(element, vec![values.len() as Size])?.filled(|index| Some(values[index[0] as usize])))
    }

    pub fn scalar(element: ElementType, value: f64) -> Self {
        Self { element, shape: Vec::new(), values: Some(vec![value]) }
    }

    /// An initializer, or the value of a `Constant`.
    pub fn stored(tensor: &Stored) -> Result<Self, String> {
        let info = Self::new(tensor.element, tensor.shape.iter().map(|&size| size as Size).collect())?;
        let values = (tensor.len() <= MAX_VALUES).then(|| tensor.load().ok()).flatten().and_then(numbers);
        Ok(Self { values, ..info })
    }

    /// A tensor of the same type, whose values are not known.
    pub fn shaped(&self, shape: Vec<Size>) -> Result<Self, String> {
        Self::new(self.element, shape)
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: Vec<Size>) -> Result<Self, String> {
        let info = self.shaped(shape)?;
        if info.count() != self.count() {
            return Err(format!("{:?} cannot be reshaped to {:?}", self.shape, info.shape));
        }
        Ok(Self { values: self.values.clone(), ..info })
    }

    /// Sets the value at each index, if the tensor is small and all its values are known.
    pub fn filled(self, value: impl Fn(&mut [Size]) -> Option<f64>) -> Self {
        let at = |mut position: Size| {
            let mut index = self.shape.clone();
            for size in index.iter_mut().rev() {
                (*size, position) = (position % *size, position / *size);
            }
            value(&mut index)
        };
        let values = if self.count() <= MAX_VALUES as Size { (0..self.count()).map(at).collect() } else { None };
        Self { values, ..self }
    }

    /// Like [`filled`](Self::filled), but rounds each value to the element type, as arithmetic does.
    pub fn computed(self, value: impl Fn(&mut [Size]) -> Option<f64>) -> Self {
        let element = self.element;
        self.filled(|index| round(value(index)?, element))
    }

    /// The value at an index of any shape to which this one broadcasts.
    pub fn at(&self, index: &[Size]) -> Option<f64> {
        let (values, index) = (self.values.as_ref()?, &index[index.len().checked_sub(self.rank())?..]);
        let position =
            self.shape.iter().zip(index).try_fold(0, |at, (&size, i)| Some(at * size + i.checked_rem(size)?));
        values.get(usize::try_from(position?).ok()?).copied()
    }

    /// Like [`at`](Self::at), but `None` for an integer that is too large for exact arithmetic.
    pub fn operand(&self, index: &[Size]) -> Option<f64> {
        self.at(index).filter(|value| integer_range(self.element).is_none() || value.abs() < EXACT as f64)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> Size {
        product(&self.shape)
    }
}

pub fn product(sizes: &[Size]) -> Size {
    sizes.iter().fold(1, |count, size| count.saturating_mul(*size))
}

/// Multidirectional broadcasting, as in NumPy.
pub fn broadcast(a: &[Size], b: &[Size]) -> Result<Vec<Size>, String> {
    let size = |shape: &[Size], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let pairs = (1..=a.len().max(b.len())).rev().map(|back| (size(a, back), size(b, back)));
    let sizes = pairs.map(|(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) });
    sizes.collect::<Option<_>>().ok_or_else(|| format!("{a:?} and {b:?} do not broadcast"))
}

/// Normalises an axis. A negative one counts from the end.
pub fn axis(axis: Size, rank: usize) -> Result<usize, String> {
    let wrapped = usize::try_from(if axis < 0 { axis + rank as Size } else { axis });
    wrapped.ok().filter(|axis| *axis < rank).ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

pub fn distinct_axes(axes: &[Size], rank: usize) -> Result<Vec<usize>, String> {
    let wrapped = axes.iter().map(|&each| axis(each, rank)).collect::<Result<Vec<_>, _>>()?;
    match (1..wrapped.len()).any(|i| wrapped[..i].contains(&wrapped[i])) {
        true => Err(format!("the axes {axes:?} name one twice")),
        false => Ok(wrapped),
    }
}

/// The range of an integer type in which results are propagated. `None` for any other type.
fn integer_range(element: ElementType) -> Option<std::ops::Range<Size>> {
    match element {
        ElementType::I64 => Some(1 - EXACT..EXACT),
        ElementType::I32 => Some(-1 << 31..1 << 31),
        ElementType::U8 => Some(0..1 << 8),
        _ => None,
    }
}

fn round(value: f64, element: ElementType) -> Option<f64> {
    match element {
        ElementType::BOOL => Some(f64::from(value != 0.0)),
        ElementType::F16 => Some(f16::from_f64(value).into()),
        ElementType::BF16 => Some(bf16::from_f64(value).into()),
        ElementType::F32 => Some((value as f32).into()),
        ElementType::F64 => Some(value),
        _ => (value.is_finite() && integer_range(element)?.contains(&(value as Size))).then(|| value.trunc()),
    }
}

fn numbers(values: Values) -> Option<Vec<f64>> {
    fn widen<T: Into<f64>>(array: ArrayD<T>) -> Option<Vec<f64>> {
        Some(array.into_iter().map(T::into).collect())
    }
    match values {
        Values::I64(array) => widen(array.mapv(|value| value as f64)),
        Values::I32(array) => widen(array),
        Values::U8(array) => widen(array),
        Values::Bool(array) => widen(array),
        Values::F16(array) => widen(array),
        Values::Bf16(array) => widen(array),
        Values::F32(array) => widen(array),
        Values::F64(array) => widen(array),
        _ => None,
    }
}
