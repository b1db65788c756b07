//! An array of any of ONNX's element types.

use half::{bf16, f16};
use ndarray::{Array, ArrayD, Dimension};
use num_complex::{Complex, Complex32, Complex64};

use super::Form;
use super::element::ElementType;
use super::schema::tensor::{INT32_DATA, RAW_DATA, STRING_DATA};
use super::stored::Stored;
use crate::error::Error;

macro_rules! values {
    ($($variant:ident($type:ty) = $element:ident, $doc:literal;)*) => {
        /// An array of any element type of ONNX 1.12. `From` and `TryFrom` convert it from and to ndarray's arrays.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Values {
            $(#[doc = $doc] $variant(ArrayD<$type>),)*
        }

        impl Values {
            /// The size of each axis. A scalar has none.
            pub fn shape(&self) -> &[usize] {
                match self {
                    $(Self::$variant(array) => array.shape(),)*
                }
            }

            pub(crate) fn element(&self) -> ElementType {
                match self {
                    $(Self::$variant(_) => ElementType::$element,)*
                }
            }

            pub(crate) fn load(stored: &Stored) -> Result<Self, String> {
                match stored.element {
                    $(ElementType::$element => Codec::load(stored).map(Self::$variant),)*
                    other => Err(unknown(other)),
                }
            }

            pub(crate) fn store(&self, form: Form, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant(array) => Codec::store(array, self.element(), form, out),)*
                }
            }
        }

        $(impl<D: Dimension> From<Array<$type, D>> for Values {
            fn from(array: Array<$type, D>) -> Self {
                Self::$variant(array.into_dyn())
            }
        }

        impl TryFrom<Values> for ArrayD<$type> {
            type Error = Error;

            fn try_from(values: Values) -> Result<Self, Error> {
                let cause = match values {
                    Values::$variant(array) => return Ok(array),
                    other => format!("the tensor holds {}, not {}", other.element(), ElementType::$element),
                };
                Err(Error::Onnx { cause })
            }
        })*
    };
}

values! {
    F16(f16) = F16, "`FLOAT16`";
    Bf16(bf16) = BF16, "`BFLOAT16`";
    F32(f32) = F32, "`FLOAT`";
    F64(f64) = F64, "`DOUBLE`";
    C32(Complex32) = C32, "`COMPLEX64`, a pair of `f32`";
    C64(Complex64) = C64, "`COMPLEX128`, a pair of `f64`";
    I8(i8) = I8, "`INT8`";
    I16(i16) = I16, "`INT16`";
    I32(i32) = I32, "`INT32`";
    I64(i64) = I64, "`INT64`";
    U8(u8) = U8, "`UINT8`";
    U16(u16) = U16, "`UINT16`";
    U32(u32) = U32, "`UINT32`";
    U64(u64) = U64, "`UINT64`";
    Bool(bool) = BOOL, "`BOOL`";
    String(String) = STRING, "`STRING`, which ONNX requires to be UTF-8";
}

fn unknown(element: ElementType) -> String {
    format!("has the element {element}, and only the 16 types of ONNX 1.12 are read")
}

trait Codec: Sized {
    fn load(stored: &Stored) -> Result<ArrayD<Self>, String>;
    fn store(array: &ArrayD<Self>, element: ElementType, form: Form, out: &mut Vec<u8>);
}

impl Codec for String {
    fn load(stored: &Stored) -> Result<ArrayD<Self>, String> {
        let mut strings = stored.strings();
        stored.collect(|| str::from_utf8(strings.next()?).ok().map(str::to_owned))
    }

    fn store(array: &ArrayD<Self>, _: ElementType, _: Form, out: &mut Vec<u8>) {
        array.iter().for_each(|text| STRING_DATA.put_bytes(out, text.as_bytes()));
    }
}

impl<T: Numeric> Codec for T {
    fn load(stored: &Stored) -> Result<ArrayD<Self>, String> {
        let storage = stored.element.storage().ok_or_else(|| unknown(stored.element))?;
        // `raw_data` has only the type's own bits, and of an int32 only the low 32 count.
        let spare = match stored.is_raw() {
            true if T::IS_SIGNED => 64 - 8 * storage.bytes,
            false if storage.field.number == INT32_DATA.number => 32,
            _ => 0,
        };
        let mut numbers = stored.numbers(storage).map(|number| ((number << spare).cast_signed() >> spare) as u64);
        stored.collect(|| T::from_numbers(&mut numbers))
    }

    fn store(array: &ArrayD<Self>, element: ElementType, form: Form, out: &mut Vec<u8>) {
        let Some(storage) = element.storage() else { unreachable!("{element} is a type of `Values`") };
        let numbers = array.iter().flat_map(|element| element.numbers());
        match form {
            Form::Typed => storage.field.put_packed(out, numbers),
            Form::Raw => {
                RAW_DATA.put_length(out, array.len() * storage.parts * storage.bytes);
                numbers.for_each(|number| out.extend(&number.to_le_bytes()[..storage.bytes]));
            }
        }
    }
}

/// An element as the numbers of its typed field: integers sign-extended, and floating-point numbers as their bits.
trait Numeric: Copy {
    const IS_SIGNED: bool = false;

    /// `None` for a number that is out of the type's range.
    fn from_numbers(numbers: &mut impl Iterator<Item = u64>) -> Option<Self>;
    fn numbers(self) -> impl Iterator<Item = u64>;
}

macro_rules! numeric {
    ($($($type:ty),+: $is_signed:literal, $from:expr, $to:expr;)*) => {$($(
        #[allow(clippy::useless_conversion, reason = "the types of 64 bits share their rows with narrower ones")]
        impl Numeric for $type {
            const IS_SIGNED: bool = $is_signed;

            fn from_numbers(numbers: &mut impl Iterator<Item = u64>) -> Option<Self> {
                numbers.next().and_then($from)
            }

            fn numbers(self) -> impl Iterator<Item = u64> {
                [self].into_iter().map($to)
            }
        }
    )+)*};
}

numeric! {
    i8, i16, i32, i64: true, |number| number.cast_signed().try_into().ok(), |value| i64::from(value).cast_unsigned();
    u8, u16, u32, u64: false, |number| number.try_into().ok(), u64::from;
    f16, bf16, f32, f64: false, |bits| bits.try_into().ok().map(Self::from_bits), |value| value.to_bits().into();
    bool: false, |number| (number <= 1).then_some(number == 1), u64::from;
}

impl<T: Numeric> Numeric for Complex<T> {
    fn from_numbers(numbers: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Some(Self::new(T::from_numbers(numbers)?, T::from_numbers(numbers)?))
    }

    fn numbers(self) -> impl Iterator<Item = u64> {
        self.re.numbers().chain(self.im.numbers())
    }
}
