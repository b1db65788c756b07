//! The errors of each precision against `f64`, beside cuBLAS's, on device 0. It prints the figures of
//! `docs/performance.md`.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};
use gemm_tune::internals::{BufferLayout, CuBlas, Op, Peer, Variant, describe, time_burst};
use gemm_tune::ndarray::{Array2, s};
use gemm_tune::{OptimizedKernelEngine, Result, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A's rows and B's columns repeat after this many, so that the host need compute only a corner of C.
const PERIOD: usize = 128;

/// A problem's setting, and whether cuBLAS is measured on it. Its SGEMM is what `split` is compared with.
const COLUMNS: [(&str, bool); 7] = [
    ("precision=ieee", false),
    ("precision=split", false),
    ("precision=ieee", true),
    ("precision=tf32", false),
    ("precision=tf32", true),
    ("dtype=f16 out=f32", false),
    ("dtype=f16 out=f32", true),
];

#[derive(Clone, Copy, Debug)]
enum Inputs {
    /// In [−1, 1).
    Uniform,
    /// In [0, 1).
    Positive,
    /// Uniform, each times its own power of two from 2⁻⁴⁰ to 2⁴⁰.
    Wide,
    /// Like `Wide`, from 2⁻⁵⁵ to 2⁵⁵, which is past the range of 3xTF32 (`split`).
    Wider,
    /// Positive, but the second half of k cancels all but about 2⁻¹⁰ of the first.
    Cancelling,
}

impl Inputs {
    /// One period of A, and of B's transpose.
    fn draw(self, k: usize) -> [Array2<f32>; 2] {
        let mut rng = SmallRng::seed_from_u64(k as u64);
        let mut element = || match self {
            Self::Uniform => rng.random_range(-1.0..1.0),
            Self::Positive | Self::Cancelling => rng.random_range(0.0..1.0),
            Self::Wide => rng.random_range(-1.0..1.0) * 2_f64.powi(rng.random_range(-40..=40)),
            Self::Wider => rng.random_range(-1.0..1.0) * 2_f64.powi(rng.random_range(-55..=55)),
        };
        let [mut a, mut b] = [(); 2].map(|()| Array2::<f64>::from_shape_simple_fn((PERIOD, k), &mut element));
        if let Self::Cancelling = self {
            for (input, sign) in [(&mut a, -1.0), (&mut b, 1.0)] {
                let (first, mut second) = input.multi_slice_mut((s![.., ..k / 2], s![.., k / 2..]));
                second.zip_mut_with(&first, |second, first| *second = sign * first * (1.0 + *second / 1024.0));
            }
        }
        [a, b].map(|input| input.mapv(|element| element as f32))
    }
}

fn main() -> Result<()> {
    let engine = OptimizedKernelEngine::builder().device(0).note_wanted(false).build()?;
    let device = &gemm_tune::devices()?[0];
    let cublas = CuBlas::load(device)?.default_only();
    for inputs in [Inputs::Uniform, Inputs::Wider] {
        let op: Op = "gemm 4096:nt precision=split".parse()?;
        let gemm = RefCell::new(load(&engine, &BufferLayout::new(&op, describe(device), false), &inputs.draw(4096))?);
        let burst = |calls: u32| time_burst(calls, || gemm.borrow_mut().call(0), || gemm.borrow_mut().wait());
        let seconds = burst(10).and_then(|_| burst(20))? / 20.0;
        println!("{op}, {inputs:?}: {:.1} TFLOP/s", op.flops() / seconds / 1e12);
    }
    let row = |inputs: Inputs, size: usize, k: usize, layout: &str| -> Result<()> {
        let drawn = inputs.draw(k);
        let narrowed = drawn.each_ref().map(|input| input.mapv(|element| f16::from_f32(element).to_f32()));
        let cases = [drawn, narrowed].map(|inputs| (Reference::of(&inputs), inputs));
        let cell = |(setting, is_cublas): (&str, bool)| -> Result<String> {
            let op: Op = format!("gemm {size}x{size}x{k}:{layout} {setting}").parse()?;
            let is_narrow = setting.contains("f16");
            if is_narrow && matches!(inputs, Inputs::Wide | Inputs::Wider) {
                return Ok(String::new());
            }
            let (reference, inputs) = &cases[usize::from(is_narrow)];
            let peer: &dyn Peer = if is_cublas { &cublas } else { &engine };
            Ok(reference.errors(&multiply(peer, &BufferLayout::new(&op, describe(device), false), inputs)?))
        };
        let cells = COLUMNS.map(cell).into_iter().collect::<Result<Vec<String>>>()?;
        println!("| {inputs:?} | {size}x{size}x{k}:{layout} | {} |", cells.join(" | "));
        Ok(())
    };
    let headings = COLUMNS.map(|(setting, is_cublas)| format!("{setting}{}", if is_cublas { ", cuBLAS" } else { "" }));
    println!("{}\n| Inputs | Shape | {} |", device.name(), headings.join(" | "));
    for inputs in [Inputs::Uniform, Inputs::Positive, Inputs::Wide, Inputs::Wider, Inputs::Cancelling] {
        [256, 4096, 65_536].into_iter().try_for_each(|k| row(inputs, 2048, k, "nt"))?;
    }
    for size in [4096, 8192] {
        ["nn", "nt"].into_iter().try_for_each(|layout| row(Inputs::Uniform, size, size, layout))?;
    }
    Ok(())
}

/// A library's GEMM with its operands loaded, from one period of A and one of B's transpose.
fn load<'a>(peer: &'a dyn Peer, layer: &BufferLayout, [a, b]: &[Array2<f32>; 2]) -> Result<Box<dyn Variant + 'a>> {
    let ([m, n], mut gemm) = (layer.operands[2].layout.shape, peer.variants(layer)?.remove(0));
    let b: Vec<f32> = match layer.operands[1].is_by_rows() {
        true => b.columns().into_iter().flat_map(|row| row.to_vec().repeat(n / PERIOD)).collect(),
        false => b.iter().copied().collect(),
    };
    for (index, period) in [a.iter().copied().collect(), b].into_iter().enumerate() {
        let narrowed: Vec<f16> = period.iter().copied().map(f16::from_f32).collect();
        let bytes: &[u8] = if layer.op.dtype().size() == 2 { cast_slice(&narrowed) } else { cast_slice(&period) };
        gemm.load(index, &bytes.repeat(layer.len(index) / period.len()))?;
    }
    gemm.load(2, cast_slice(&vec![0.0_f32; m * n]))?;
    Ok(gemm)
}

/// One period of C.
fn multiply(peer: &dyn Peer, layer: &BufferLayout, inputs: &[Array2<f32>; 2]) -> Result<Array2<f64>> {
    let (mut gemm, n) = (load(peer, layer, inputs)?, layer.operands[2].layout.shape[1]);
    let mut c = vec![0.0_f32; PERIOD * n];
    gemm.call(0)?;
    gemm.wait()?;
    gemm.read(cast_slice_mut(&mut c))?;
    Ok(Array2::from_shape_fn((PERIOD, PERIOD), |(i, j)| c[i * n + j].into()))
}

/// One period of the exact C in `f64`, and of Σ|a·b|.
struct Reference {
    exact: Array2<f64>,
    sizes: Array2<f64>,
}

impl Reference {
    fn of(inputs: &[Array2<f32>; 2]) -> Self {
        let [a, b] = inputs.each_ref().map(|input| input.mapv(f64::from));
        Self { exact: a.dot(&b.t()), sizes: a.abs().dot(&b.abs().t()) }
    }

    /// ‖C − exact‖ / ‖exact‖, and the largest error of an element in units of 2⁻²⁴ · Σ|a·b|.
    fn errors(&self, c: &Array2<f64>) -> String {
        let errors = (c - &self.exact).abs();
        let worst = (&errors / &self.sizes).fold(0.0_f64, |worst, share| worst.max(*share)) * f64::from(1 << 24);
        format!("{:.1e} ({worst:.1})", (errors.pow2().sum() / self.exact.pow2().sum()).sqrt())
    }
}
