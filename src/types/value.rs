//! The types that a tensor can hold.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use ndarray::{Array, ArrayView, ArrayViewMut, CowArray, Dimension};
use num_complex::Complex64;

use super::{Dtype, view};
use crate::error::{Error, Result};

/// A type that a tensor can hold: any [`Element`](crate::Element), `i32`, `u32` or `bool`, or for
/// [`gemm_scaled`](crate::OptimizedKernelEngine::gemm_scaled) `i8`, [`e4m3`](crate::e4m3) or [`e5m2`](crate::e5m2). It
/// cannot be implemented outside this crate.
pub trait Value: Stored + Copy + PartialEq + fmt::Debug + fmt::Display + Send + Sync + 'static {}

impl<T: Plain> Value for T {}
impl Value for bool {}

/// A type as it is stored on a device. Every bit pattern is a valid value, so whatever a kernel writes can be read.
pub trait Plain: Pod + PartialEq + fmt::Debug + fmt::Display + Send + Sync {
    const DTYPE: Dtype;
    const ZERO: Self;

    /// The value in a type that holds every element exactly.
    fn to_exact(self) -> Complex64;

    /// The nearest value. A real type drops the imaginary part.
    fn nearest(value: Complex64) -> Self;
}

/// How a [`Value`] travels to a device and back.
pub trait Stored: Zeroable {
    /// A type of the same size.
    type Plain: Plain;

    fn from_plain(plain: Self::Plain) -> Self;

    fn to_plain<D: Dimension>(array: ArrayView<'_, Self, D>) -> CowArray<'_, Self::Plain, D>;

    /// Sets `array` to what `fill` writes.
    fn fill_plain<D: Dimension>(
        array: ArrayViewMut<'_, Self, D>,
        fill: impl FnOnce(ArrayViewMut<'_, Self::Plain, D>) -> Result<()>,
    ) -> Result<()>;
}

impl<T: Plain> Stored for T {
    type Plain = T;

    fn from_plain(plain: T) -> T {
        plain
    }

    fn to_plain<D: Dimension>(array: ArrayView<'_, T, D>) -> CowArray<'_, T, D> {
        array.into()
    }

    fn fill_plain<D: Dimension>(
        array: ArrayViewMut<'_, T, D>,
        fill: impl FnOnce(ArrayViewMut<'_, T, D>) -> Result<()>,
    ) -> Result<()> {
        fill(array)
    }
}

impl Stored for bool {
    type Plain = BoolByte;

    fn from_plain(BoolByte(byte): BoolByte) -> bool {
        byte != 0
    }

    fn to_plain<D: Dimension>(array: ArrayView<'_, bool, D>) -> CowArray<'_, BoolByte, D> {
        array.mapv(|value| BoolByte(value.into())).into()
    }

    fn fill_plain<D: Dimension>(
        mut array: ArrayViewMut<'_, bool, D>,
        fill: impl FnOnce(ArrayViewMut<'_, BoolByte, D>) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = zeros_of(array.raw_dim())?;
        fill(bytes.view_mut()).map(|()| array.zip_mut_with(&bytes, |value, &byte| *value = Self::from_plain(byte)))
    }
}

/// An array of zeros. A result can be larger than the host's memory, and that must be an error rather than an abort.
pub fn zeros_of<T: Zeroable, D: Dimension>(shape: D) -> Result<Array<T, D>> {
    let elements = view::elements(shape.slice());
    let buffer = usize::try_from(elements).ok().and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    let array = buffer.and_then(|buffer| Array::from_shape_vec(shape, buffer).ok());
    array.ok_or(Error::OutOfHostMemory { bytes: elements.saturating_mul(size_of::<T>() as u128) })
}

/// A `bool` on a device: a byte that is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct BoolByte(u8);

// SAFETY: it is a byte, whose bits may be any.
unsafe impl Zeroable for BoolByte {}
// SAFETY: likewise.
unsafe impl Pod for BoolByte {}

impl fmt::Display for BoolByte {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Integers have no NaN. Test data uses `$for_nan` in its place, a value that no example holds or sums to.
macro_rules! integers {
    ($($type:ty: $dtype:ident, $new:expr, $number:expr, $for_nan:expr;)+) => {$(
        impl Plain for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = $new(0);

            fn to_exact(self) -> Complex64 {
                Complex64::new($number(self).into(), 0.0)
            }

            fn nearest(value: Complex64) -> Self {
                $new(if value.re.fract() == 0.0 { value.re as _ } else { $for_nan })
            }
        }
    )+};
}

integers! {
    i8: I8, std::convert::identity::<i8>, i8::from, 0x5A;
    i32: I32, std::convert::identity::<i32>, i32::from, 0x5A5A_5A5A;
    u32: U32, std::convert::identity::<u32>, u32::from, 0x5A5A_5A5A;
    BoolByte: Bool, BoolByte, |truth: BoolByte| truth.0, 0x5A;
}

/// Calls a function that is generic over [`Plain`] with the type that a [`Dtype`] names. Quantized blocks are bytes.
macro_rules! for_plain {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {{
        use $crate::types::{Dtype, fp8, value::BoolByte};
        match $dtype {
            Dtype::I8 | Dtype::Quantized(_) => $function::<i8>($($argument),*),
            Dtype::E4m3 => $function::<fp8::e4m3>($($argument),*),
            Dtype::E5m2 => $function::<fp8::e5m2>($($argument),*),
            Dtype::I32 => $function::<i32>($($argument),*),
            Dtype::U32 => $function::<u32>($($argument),*),
            Dtype::Bool => $function::<BoolByte>($($argument),*),
            element => $crate::types::element::for_dtype!(element, $function($($argument),*)),
        }
    }};
}
pub(crate) use for_plain;
