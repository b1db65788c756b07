//! The 8-bit floats of the Open Compute Project.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use num_complex::Complex64;

use super::{Dtype, Plain};

/// How the seven bits after the sign are read.
struct Encoding {
    mantissa_bits: i32,
    bias: i32,
    /// The bits of the largest finite number. The next are infinity if the type has one, and all others NaN.
    largest: u8,
    has_infinity: bool,
}

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7F;

impl Encoding {
    fn decode(&self, bits: u8) -> f32 {
        let magnitude = match bits & !SIGN {
            finite if finite <= self.largest => {
                // Subnormals have the spacing of the lowest normal exponent.
                let binade = (i32::from(finite) >> self.mantissa_bits).max(1) - 1;
                let steps = i32::from(finite) - (binade << self.mantissa_bits);
                libm::ldexpf(steps as f32, binade + 1 - self.bias - self.mantissa_bits)
            }
            next if self.has_infinity && next == self.largest + 1 => f32::INFINITY,
            _ => f32::NAN,
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }

    fn encode(&self, value: f64) -> u8 {
        let (size, sign) = (value.abs().min(f32::MAX.into()), if value.is_sign_negative() { SIGN } else { 0 });
        let binade = libm::ilogb(size).max(1 - self.bias) + self.bias - 1;
        let steps = libm::ldexp(size, self.mantissa_bits + self.bias - 1 - binade).round_ties_even();
        let bits = ((binade << self.mantissa_bits) + steps as i32).min(i32::from(self.largest) + 1);
        sign | if value.is_nan() { NAN } else { bits as u8 }
    }
}

macro_rules! fp8 {
    ($(#[$doc:meta])* $name:ident, $dtype:ident, $encoding:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        #[allow(non_camel_case_types, reason = "it is named as `f16` is")]
        pub struct $name(u8);

        // SAFETY: it is a byte, whose bits may be any.
        unsafe impl Zeroable for $name {}
        // SAFETY: likewise.
        unsafe impl Pod for $name {}

        impl $name {
            /// The number with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest number, with ties to even. It does not saturate.
            pub fn from_f32(value: f32) -> Self {
                Self($encoding.encode(value.into()))
            }

            /// Its exact value.
            pub fn to_f32(self) -> f32 {
                $encoding.decode(self.0)
            }
        }

        impl Plain for $name {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = Self(0);

            fn to_exact(self) -> Complex64 {
                f64::from(self.to_f32()).into()
            }

            fn nearest(value: Complex64) -> Self {
                Self($encoding.encode(value.re))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

fp8! {
    /// An 8-bit float with 4 bits of exponent and 3 of mantissa, which PyTorch calls `float8_e4m3fn`. It reaches 448,
    /// and has no infinity: what is larger becomes NaN.
    e4m3, E4m3, Encoding { mantissa_bits: 3, bias: 7, largest: 0x7E, has_infinity: false }
}

fp8! {
    /// An 8-bit float with 5 bits of exponent and 2 of mantissa: the upper half of an `f16`. It reaches 57,344.
    e5m2, E5m2, Encoding { mantissa_bits: 2, bias: 15, largest: 0x7B, has_infinity: true }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip_and_e5m2_is_half_an_f16() {
        for bits in 0..=u8::MAX {
            let (narrow, wide) = (e4m3::from_bits(bits).to_f32(), e5m2::from_bits(bits).to_f32());
            assert_eq!(narrow.is_nan(), bits & NAN == NAN);
            assert!(narrow.is_nan() || e4m3::from_f32(narrow).to_bits() == bits, "{bits}");
            assert!(wide.is_nan() || e5m2::from_f32(wide).to_bits() == bits, "{bits}");
            assert_eq!(wide.to_string(), half::f16::from_bits(u16::from(bits) << 8).to_f32().to_string());
        }
    }

    #[test]
    fn ties_go_to_even_and_overflow_does_not_saturate() {
        let round = |value: f32| e4m3::from_f32(value).to_f32();
        assert_eq!([17.0, 19.0, 464.0, 0.0009, 0.001].map(round), [16.0, 20.0, 448.0, 0.0, 1.0 / 512.0]);
        assert!(round(465.0).is_nan() && round(f32::NEG_INFINITY).is_nan());
        assert_eq!([61439.0, 61440.0].map(|value| e5m2::from_f32(value).to_f32()), [57344.0, f32::INFINITY]);
    }
}
