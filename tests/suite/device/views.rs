//! Offsets, strides and transposes, on the host and on the device.

use gemm_tune::ndarray::{Array2, Axis, ShapeBuilder, s};
use gemm_tune::{Error, OptimizedKernelEngine, Precision, f16};

use crate::support::*;

/// A matrix within a buffer of one row.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub offset: usize,
    pub dim: (usize, usize),
    pub strides: (isize, isize),
}

impl View {
    fn place(&self, (i, j): (usize, usize)) -> (usize, usize) {
        (0, self.offset.wrapping_add_signed(i as isize * self.strides.0 + j as isize * self.strides.1))
    }

    fn read<T: Copy>(&self, buffer: &Array2<T>) -> Array2<T> {
        Array2::from_shape_fn(self.dim, |index| buffer[self.place(index)])
    }
}

/// Multiplies views of one device buffer, and requires C to be exact and every other element unchanged.
pub fn check_views<T: Number>(engine: &OptimizedKernelEngine, len: usize, [a, b, c]: [View; 3], alpha: T, beta: T) {
    let mut expected = integer_batch::<T>((1, 1, len), len as u64).remove_axis(Axis(0));
    let buffer = engine.upload(&expected).unwrap();
    let [on_a, on_b, mut on_c] = [a, b, c].map(|view| buffer.strided(view.offset, view.dim, view.strides));
    assert_eq!(on_a.to_array().unwrap(), a.read(&expected));
    engine.gemm_into(alpha, &on_a, &on_b, beta, &mut on_c).unwrap();

    let operands = [a, b, c].map(|view| view.read(&expected).insert_axis(Axis(0)));
    let result =
        reference([alpha, beta], operands.each_ref().map(|operand| &**operand), [false; 2]).remove_axis(Axis(0));
    result.indexed_iter().for_each(|(index, &value)| expected[c.place(index)] = value);
    assert!(
        buffer.to_array().unwrap() == expected,
        "{alpha} {a:?} {b:?} + {beta} {c:?}\n{:?}",
        engine.explain(&on_a, &on_b)
    );
}

fn padded(offset: usize, dim: (usize, usize), by_columns: bool) -> View {
    View { offset, dim, strides: if by_columns { (1, dim.0 as isize + 3) } else { (dim.1 as isize + 3, 1) } }
}

#[test]
fn odd_offsets_of_one_buffer_in_every_layout() {
    let (m, n, k) = (37, 70, 19);
    for engine in engines() {
        for bits in 0..8 {
            let views = [
                padded(1, (m, k), bits & 1 > 0),
                padded(1001, (k, n), bits & 2 > 0),
                padded(3003, (m, n), bits & 4 > 0),
            ];
            check_views::<f32>(&engine, 6000, views, 2.0, -1.0);
        }
    }
}

/// `wgmma` keeps a plan's tensor maps from call to call, in one of a few hundred slots.
#[test]
fn one_plan_serves_other_pitches_and_buffers_and_outlasts_many_others() {
    let check = |engine: &OptimizedKernelEngine, m: usize, pitch: usize| {
        let view = |index: usize, rows: usize| View {
            offset: index * 600 * pitch,
            dim: (rows, 64),
            strides: (pitch as isize, 1),
        };
        check_views::<f16>(engine, 1800 * pitch, [view(0, m), view(1, 64), view(2, m)], f16::ONE, f16::ZERO);
    };
    let family = families::<f16>(device(), Precision::Ieee).into_iter().find(|family| *family == "wgmma");
    let engine = untuned(device()).pin(family.unwrap_or("float4-small")).build().unwrap();
    [64, 64, 80, 80, 64].into_iter().for_each(|pitch| check(&engine, 70, pitch));
    let others = if family.is_some() { 2..600 } else { 2..4 };
    others.chain([70, 70]).for_each(|m| check(&engine, m, 64));
}

#[test]
fn reversed_stepped_and_broadcast_device_views() {
    let reversed = View { offset: 999, dim: (17, 9), strides: (-9, -1) };
    let broadcast = View { offset: 5, dim: (9, 35), strides: (0, 3) };
    let stepped = View { offset: 2500, dim: (17, 35), strides: (-80, 2) };
    for engine in engines() {
        check_views::<f32>(&engine, 2600, [reversed, broadcast, stepped], 1.0, 1.0);
    }
}

#[test]
fn reversed_stepped_and_broadcast_host_views() {
    let (a, row) = (integers((60, 50), 1), integers((1, 14), 2));
    let inputs = [a.slice(s![..11;-1, ..14;-1]), a.slice(s![..33;3, ..28;2]), a.slice(s![..14, 3..14]).reversed_axes()];
    for engine in engines() {
        for a in inputs.into_iter().chain(row.broadcast((11, 14))) {
            let b = row.t().broadcast((14, 9)).unwrap().to_owned() + integers((9, 14), 3).t();
            for (by_columns, step) in [(false, 1), (true, 1), (false, -2), (true, 3)] {
                let mut whole_c = Array2::from_elem((40, 12).set_f(by_columns), 7.0);
                let (window, mut expected) = (s![..11 * isize::abs(step);step, 2..11], whole_c.clone());
                engine.gemm_into(1.0, &a, &b, 2.0, &mut whole_c.slice_mut(window)).unwrap();
                expected.slice_mut(window).assign(&(host_gemm(&a, &b) + 14.0));
                assert_eq!(whole_c, expected);
            }
        }
        let (row, column) = (a.slice(s![7..8, ..]), a.slice(s![..50, 3..4]));
        assert_eq!(engine.gemm(&row, &column).unwrap(), host_gemm(&row, &column));
        assert_eq!(engine.gemm(&column, &row).unwrap(), host_gemm(&column, &row));
    }
}

#[test]
fn an_output_may_overlap_its_inputs() {
    let square = |offset: usize| View { offset, dim: (72, 72), strides: (72, 1) };
    for engine in engines() {
        check_views::<f32>(&engine, 72 * 72, [square(0); 3], 1.0, 1.0);
        check_views::<f32>(&engine, 9000, [square(4), square(3000), square(1500)], 1.0, 0.0);
    }
}

#[test]
fn a_view_that_leaves_its_buffer_is_an_error_that_names_it() {
    let engine = untuned(device()).build().unwrap();
    let buffer = engine.upload(&integers((1, 200), 1)).unwrap();
    let at = |offset: usize| buffer.strided(offset, (8, 8), (8, 1));
    for (name, [a, b, c]) in [("A", [137, 0, 64]), ("B", [0, 137, 64]), ("C", [0, 64, 137])] {
        let message = engine.gemm_into(1.0, &at(a), &at(b), 0.0, &mut at(c)).unwrap_err().to_string();
        assert_eq!(
            message,
            format!("{name} reaches from element 137 to element 200, but its buffer holds 200 elements")
        );
    }
    for view in [at(1 << 31), at(1 << 32), at(usize::MAX), buffer.strided(6, (8, 8), (8, -1))] {
        assert!(matches!(engine.gemm(&view, &at(0)), Err(Error::OutOfBounds { operand: "A", .. })));
        assert!(view.to_array().is_err());
    }
    let error = engine.gemm_into(1.0, &at(0), &at(0), 0.0, &mut buffer.strided(100, (8, 8), (0, 1))).unwrap_err();
    assert!(matches!(error, Error::OverlappingOutput { operand: "C", .. }));
    assert_eq!(buffer.to_array().unwrap(), integers((1, 200), 1));
}

#[test]
#[ignore = "needs a device whose buffers can exceed 8 GiB"]
fn indices_past_two_to_the_31() {
    const SIDE: usize = 46_344;
    for engine in engines() {
        let (a, b) = (integers((SIDE, 3), 1), integers((3, SIDE), 2));
        let c = engine.gemm_resident(&a, &b).unwrap();
        let last_rows = c.strided((SIDE - 2) * SIDE, (2, SIDE), (SIDE as isize, 1));
        assert_eq!(last_rows.to_array().unwrap(), host_gemm(&a.slice(s![SIDE - 2.., ..]), &b));

        let x = integers((SIDE, 1), 3);
        assert_eq!(engine.gemm(&last_rows, &x).unwrap(), host_gemm(&a.slice(s![SIDE - 2.., ..]), &host_gemm(&b, &x)));
        assert_eq!(engine.gemm(&c, &x).unwrap(), host_gemm(&a, &host_gemm(&b, &x)));
        assert_eq!(engine.gemm(&x.t(), &c).unwrap(), host_gemm(&host_gemm(&x.t(), &a), &b));
    }
}
