//! The errors of each precision and the speed of `split` on each kind of inputs, beside cuBLAS's, on device 0. It
//! prints the figures of `docs/performance.md`.
//!
//! With no argument it prints the errors. Otherwise each argument is a problem and the inputs to time it on, such as
//! `'gemm 4096 precision=split:normal'`.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};
use gemm_tune::internals::{BufferLayout, CuBlas, CuBlasEmulated, Op, Peer, Variant, describe, median, time_burst};
use gemm_tune::ndarray::{Array2, ArrayView1, s};
use gemm_tune::{Device, OptimizedKernelEngine, Result, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

/// For the errors, A's rows and B's columns repeat after this many, so that the host need compute only a corner of C.
const PERIOD: usize = 128;
const SIDE: usize = 2048;

/// The rounds of a timing, in which the libraries take turns, and the seconds of each turn.
const ROUNDS: usize = 5;
const TURN: f64 = 0.15;

/// The columns of the two tables of errors: a problem's setting, and which of the peers runs it.
const SINGLE: &[(&str, usize)] = &[
    ("precision=ieee", 0),
    ("precision=split", 0),
    ("precision=ieee", 1),
    ("precision=split", 2),
    ("precision=tf32", 0),
    ("precision=tf32", 1),
    ("dtype=f16 out=f32", 0),
    ("dtype=f16 out=f32", 1),
];
const DOUBLE: &[(&str, usize)] =
    &[("dtype=f64", 0), ("dtype=f64 precision=split", 0), ("dtype=f64", 1), ("dtype=f64 precision=split", 2)];

/// The precision is only a permission. These pin the emulations, so that every row shows theirs.
const EMULATIONS: [&str; 2] = ["f16x3:stages=3", "ozaki-wgmma:tile_n=256"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Inputs {
    /// In [−1, 1).
    Uniform,
    Normal,
    /// In [0, 1).
    Positive,
    /// Normal, each times e to twice another normal number.
    Skewed,
    /// Uniform, each times its own power of two from 2⁻⁴⁰ to 2⁴⁰.
    Wide,
    /// Like `Wide`, from 2⁻¹²⁰ to 2⁵⁰, which is past the range of 3xTF32.
    Wider,
    /// Positive, but the second half of k cancels all but about 2⁻¹⁰ of the first.
    Cancelling,
}

impl Inputs {
    const ALL: [Self; 7] =
        [Self::Uniform, Self::Normal, Self::Positive, Self::Skewed, Self::Wide, Self::Wider, Self::Cancelling];

    fn number(self, rng: &mut SmallRng) -> f64 {
        let normal = |rng: &mut SmallRng| {
            (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * rng.random::<f64>()).cos()
        };
        // A double from the generator is a multiple of 2⁻⁵³, so a small one would lack its low bits.
        let fraction = rng.random::<f64>() + rng.random::<f64>() * f64::EPSILON / 2.0;
        let uniform = if rng.random() { fraction } else { -fraction };
        match self {
            Self::Uniform => uniform,
            Self::Normal => normal(rng),
            Self::Positive | Self::Cancelling => fraction,
            Self::Skewed => normal(rng) * (2.0 * normal(rng)).exp(),
            Self::Wide => uniform * 2_f64.powi(rng.random_range(-40..=40)),
            Self::Wider => uniform * 2_f64.powi(rng.random_range(-120..=50)),
        }
    }

    fn numbers(self, count: usize, seed: u64) -> Vec<f64> {
        let mut numbers = vec![0.0; count];
        numbers.par_chunks_mut(1 << 16).enumerate().for_each(|(index, chunk)| {
            let mut rng = SmallRng::seed_from_u64(seed << 32 | index as u64);
            chunk.fill_with(|| self.number(&mut rng));
        });
        numbers
    }

    /// One period of A, and of B's transpose.
    fn periods(self, k: usize) -> [Array2<f64>; 2] {
        let draw = |seed: u64| Array2::from_shape_vec((PERIOD, k), self.numbers(PERIOD * k, seed)).unwrap_or_default();
        let [mut a, mut b] = [0, 1].map(draw);
        if self == Self::Cancelling {
            for (input, sign) in [(&mut a, -1.0), (&mut b, 1.0)] {
                let (first, mut second) = input.multi_slice_mut((s![.., ..k / 2], s![.., k / 2..]));
                second.zip_mut_with(&first, |second, first| *second = sign * first * (1.0 + *second / 1024.0));
            }
        }
        [a, b]
    }
}

fn main() -> Result<()> {
    let builder = OptimizedKernelEngine::builder().device(0).note_wanted(false);
    let (engine, device) = (builder.clone().build()?, &gemm_tune::devices()?[0]);
    let (cublas, emulated) = (CuBlas::load(device)?, CuBlasEmulated::load(device)?);
    println!("{}", device.name());
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    if !arguments.is_empty() {
        return arguments.iter().try_for_each(|argument| print_speeds(argument, [&engine, &cublas, &emulated], device));
    }
    let cublas = cublas.default_only();
    for (columns, emulation) in [SINGLE, DOUBLE].into_iter().zip(EMULATIONS) {
        let (peers, pinned): ([&dyn Peer; 3], _) =
            ([&engine, &cublas, &emulated], builder.clone().pin(emulation).build()?);
        let headings =
            Vec::from_iter(columns.iter().map(|(setting, peer)| format!("{}, {setting}", peers[*peer].name())));
        println!("| Inputs | k | {} |", headings.join(" | "));
        let columns = columns.iter().map(|&(setting, peer)| match peer == 0 && setting.contains("split") {
            true => (setting, &pinned as &dyn Peer),
            false => (setting, peers[peer]),
        });
        for (inputs, k) in Inputs::ALL.into_iter().flat_map(|inputs| [256, 4096, 65_536].map(|k| (inputs, k))) {
            println!("| {inputs:?} | {k} | {} |", errors(inputs, k, columns.clone(), device)?.join(" | "));
        }
    }
    Ok(())
}

/// Prints the TFLOP/s of each peer's fastest variant, and of the engine under `ieee`.
fn print_speeds(argument: &str, peers: [&dyn Peer; 3], device: &Device) -> Result<()> {
    let (problem, name) = argument.rsplit_once(':').unwrap_or((argument, ""));
    let inputs = Inputs::ALL.into_iter().find(|inputs| format!("{inputs:?}").eq_ignore_ascii_case(name));
    let (op, inputs): (Op, _) = (problem.parse()?, inputs.unwrap_or(Inputs::Uniform));
    let layout = |op: &Op| BufferLayout::new(op, describe(device), false);
    let (own, plain) = (layout(&op), layout(&op.in_plain_arithmetic().unwrap_or(op.clone())));
    let numbers = [0, 1].map(|index| inputs.numbers(own.len(index) * parts(&op), index as u64));
    let buffers = numbers.map(|numbers| bytes_of(&numbers, &op));

    let mut sides = Vec::new();
    for (peer, layout) in [(peers[0], &own), (peers[0], &plain), (peers[1], &plain), (peers[2], &own)] {
        let mut variants = peer.variants(layout)?;
        load(&mut *variants[0], layout, &buffers)?;
        sides.extend(variants.into_iter().map(|variant| (peer.name(), layout.op.precision(), variant, Vec::new())));
    }
    for _ in 0..ROUNDS {
        for (.., variant, times) in &mut sides {
            let (repeats, variant) = (variant.repeats() as f64, RefCell::new(variant));
            let burst = |calls: u32| time_burst(calls, || variant.borrow_mut().call(0), || variant.borrow_mut().wait());
            let calls = (TURN / burst(1)?).ceil() as u32;
            times.push(burst(calls)? / f64::from(calls) / repeats);
        }
    }
    let speeds = sides.chunk_by(|one, next| (one.0, one.1) == (next.0, next.1)).map(|variants| {
        let seconds = variants.iter().map(|(.., times)| median(times)).fold(f64::INFINITY, f64::min);
        format!("{} {} {:.1}", variants[0].0, variants[0].1, op.flops() / seconds / 1e12)
    });
    println!("{op}, {inputs:?}: {}", speeds.collect::<Vec<_>>().join(", "));
    Ok(())
}

/// The reals in one of a problem's numbers.
fn parts(op: &Op) -> usize {
    1 + usize::from(op.dtype().is_complex())
}

/// The bytes of these numbers in the type of a problem's inputs.
fn bytes_of(numbers: &[f64], op: &Op) -> Vec<u8> {
    match op.dtype().size() / parts(op) {
        2 => cast_slice(&Vec::from_iter(numbers.iter().copied().map(f16::from_f64))).to_vec(),
        4 => cast_slice(&Vec::from_iter(numbers.iter().map(|number| *number as f32))).to_vec(),
        _ => cast_slice(numbers).to_vec(),
    }
}

fn load(variant: &mut dyn Variant, layout: &BufferLayout, [a, b]: &[Vec<u8>; 2]) -> Result<()> {
    let c = vec![0; layout.len(2) * layout.op.dtypes()[1].size()];
    [a, b, &c].into_iter().enumerate().try_for_each(|(index, bytes)| variant.load(index, bytes))
}

/// Inputs in a type of one size, and one period of their [`dot`] products.
struct Case {
    size: usize,
    buffers: [Vec<u8>; 2],
    exact: Vec<[f64; 3]>,
}

impl Case {
    fn new(periods: &[Array2<f64>; 2], op: &Op) -> Self {
        let size = op.dtype().size();
        let round = |number: f64| [f16::from_f64(number).into(), (number as f32).into(), number][size / 4];
        let [a, b] = periods.each_ref().map(|input| input.mapv(round));
        let buffers = [&a, &b].map(|input| bytes_of(input.as_slice().unwrap_or_default(), op).repeat(SIDE / PERIOD));
        let exact = (0..PERIOD * PERIOD).into_par_iter().map(|at| dot(a.row(at / PERIOD), b.row(at % PERIOD)));
        Self { size, buffers, exact: exact.collect() }
    }
}

/// A cell for each column: ‖C − exact‖ / ‖exact‖, and the largest error of an element in roundings of Σ|a·b|.
fn errors<'a>(
    inputs: Inputs,
    k: usize,
    columns: impl Iterator<Item = (&'a str, &'a dyn Peer)>,
    device: &Device,
) -> Result<Vec<String>> {
    let (drawn, mut known) = (inputs.periods(k), None::<Case>);
    let cell = |(setting, peer): (&str, &dyn Peer)| {
        let op: Op = format!("gemm {SIDE}x{SIDE}x{k}:nt {setting}").parse()?;
        let size = op.dtype().size();
        if size == 2 && matches!(inputs, Inputs::Skewed | Inputs::Wide | Inputs::Wider) {
            return Ok(String::new());
        }
        let same = known.take().filter(|case| case.size == size);
        let Case { buffers, exact, .. } = known.insert(same.unwrap_or_else(|| Case::new(&drawn, &op)));
        let found = multiply(peer, &BufferLayout::new(&op, describe(device), false), buffers)?;
        let (mut squares, mut norm, mut worst) = (0.0_f64, 0.0, 0.0_f64);
        for (at, [high, low, size]) in exact.iter().enumerate() {
            let error = found[at / PERIOD * SIDE + at % PERIOD] - high - low;
            (squares, norm, worst) = (squares + error * error, norm + high * high, worst.max(error.abs() / size));
        }
        Ok(format!("{:.1e} ({:.1})", (squares / norm).sqrt(), worst / op.dtypes()[1].unit_roundoff()))
    };
    columns.map(cell).collect()
}

/// The first rows of C.
fn multiply(peer: &dyn Peer, layout: &BufferLayout, buffers: &[Vec<u8>; 2]) -> Result<Vec<f64>> {
    let mut gemm = peer.variants(layout)?.remove(0);
    load(&mut *gemm, layout, buffers)?;
    gemm.call(0)?;
    gemm.wait()?;
    let (mut singles, mut doubles) = (vec![0.0_f32; PERIOD * SIDE], vec![0.0; PERIOD * SIDE]);
    match layout.op.dtype().is_double() {
        true => gemm.read(cast_slice_mut(&mut doubles)).map(|()| doubles),
        false => gemm.read(cast_slice_mut(&mut singles)).map(|()| singles.into_iter().map(f64::from).collect()),
    }
}

/// A dot product as the sum of two doubles, which is good to about 100 bits, and then Σ|a·b|.
fn dot(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> [f64; 3] {
    a.iter().zip(b).fold([0.0; 3], |[high, low, size], (a, b)| {
        let (product, sum) = (a * b, high + a * b);
        let lost = (high - (sum - (sum - high))) + (product - (sum - high));
        [sum, low + lost + a.mul_add(*b, -product), size + product.abs()]
    })
}
