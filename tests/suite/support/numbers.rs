//! Test data and references for every element type.

use gemm_tune::ndarray::{Array3, ArrayRef3, Axis};
use gemm_tune::{Complex32, Complex64, Element, bf16, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub trait Number: Element {
    const NAME: &str;

    /// A real type drops the imaginary part.
    fn of(re: f64, im: f64) -> Self;
    fn exact(self) -> Complex64;
}

macro_rules! number {
    ($type:ty, $name:literal, $of:expr, $exact:expr) => {
        impl Number for $type {
            const NAME: &str = $name;

            fn of(re: f64, im: f64) -> Self {
                $of(re, im)
            }

            fn exact(self) -> Complex64 {
                $exact(self)
            }
        }
    };
}
number!(f16, "f16", |re, _| f16::from_f64(re), |x: f16| x.to_f64().into());
number!(bf16, "bf16", |re, _| bf16::from_f64(re), |x: bf16| x.to_f64().into());
number!(f32, "f32", |re, _| re as f32, |x| f64::from(x).into());
number!(f64, "f64", |re, _| re, Complex64::from);
number!(Complex32, "c32", |re, im| Complex32::new(re as f32, im as f32), |z: Complex32| Complex64::new(
    z.re.into(),
    z.im.into()
));
number!(Complex64, "c64", Complex64::new, |z| z);

/// Runs a generic function for each type.
#[macro_export]
macro_rules! for_every_type {
    ($function:ident($($argument:expr),*)) => {{
        $function::<gemm_tune::f16>($($argument),*);
        $function::<gemm_tune::bf16>($($argument),*);
        $function::<f32>($($argument),*);
        $function::<f64>($($argument),*);
        $function::<gemm_tune::Complex32>($($argument),*);
        $function::<gemm_tune::Complex64>($($argument),*);
    }};
}

/// A batch of small integers, none 0, whose sums are exact in any order.
pub fn integer_batch<T: Number>(dim: (usize, usize, usize), seed: u64) -> Array3<T> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut part = || f64::from(rng.random_range(1..=4)) * if rng.random() { 1.0 } else { -1.0 };
    Array3::from_shape_simple_fn(dim, || T::of(part(), part()))
}

/// alpha · A · B + beta · C, exact until its one rounding. An input of one batch entry serves all.
pub fn reference<T: Number>(scalars: [T; 2], [a, b, c]: [&ArrayRef3<T>; 3], conjugates: [bool; 2]) -> Array3<T> {
    reference_in(scalars, [a, b], c, conjugates)
}

/// The same for a C of another type.
pub fn reference_in<T: Number, U: Number>(
    [alpha, beta]: [U; 2],
    [a, b]: [&ArrayRef3<T>; 2],
    c: &ArrayRef3<U>,
    conjugates: [bool; 2],
) -> Array3<U> {
    let mut result = c.mapv(|c| beta.exact() * c.exact());
    for (item, mut sums) in result.outer_iter_mut().enumerate() {
        let [a, b] = [(a, conjugates[0]), (b, conjugates[1])].map(|(input, conjugated)| {
            let matrix = input.index_axis(Axis(0), item % input.len_of(Axis(0)));
            matrix.mapv(|element| if conjugated { element.exact().conj() } else { element.exact() })
        });
        sums.scaled_add(alpha.exact(), &a.dot(&b));
    }
    result.mapv(|sum| U::of(sum.re, sum.im))
}

/// The same batch, with each entry stored by columns.
pub fn by_columns<T: Clone>(batch: &ArrayRef3<T>) -> Array3<T> {
    batch.view().permuted_axes([0, 2, 1]).as_standard_layout().into_owned().permuted_axes([0, 2, 1])
}
