//! Quantized weights, in every format and family. The Python package's tests judge the decoders by the package `gguf`.

use gemm_tune::internals::BlockFormat;
use gemm_tune::ndarray::{Array1, Array2, Array3, ArrayRef3, Axis, Ix2, Ix3, Zip, s};
use gemm_tune::{Device, GemmOptions, OptimizedKernelEngine, OutputType, QuantizedTensor, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::groups::{owners, random_sizes};
use crate::support::*;

/// A batch of n × k weights, as GGUF stores them and decoded.
struct Weights {
    format: BlockFormat,
    bytes: Vec<u8>,
    decoded: Array3<f64>,
}

impl Weights {
    /// Blocks of random bytes, in each of which the largest weight is within `peaks`.
    fn random(format: &str, dim: (usize, usize, usize), peaks: [f32; 2], rng: &mut SmallRng) -> Self {
        let (format, mut bytes, mut decoded) = (BlockFormat::named(format).unwrap(), Vec::new(), Vec::new());
        let mut drawn = vec![0; format.block_bytes];
        while decoded.len() < dim.0 * dim.1 * dim.2 {
            rng.fill(&mut drawn[..]);
            let weights = Vec::from_iter(format.weights(&format.blocks(&drawn).next().unwrap()));
            if weights.iter().all(|it| it.abs() < peaks[1]) && weights.iter().any(|it| it.abs() > peaks[0]) {
                bytes.extend(&drawn);
                decoded.extend(weights.into_iter().map(f64::from));
            }
        }
        Self { format, bytes, decoded: Array3::from_shape_vec(dim, decoded).unwrap() }
    }

    fn upload(&self, engine: &OptimizedKernelEngine) -> QuantizedTensor<Ix3> {
        engine.upload_quantized(&self.bytes, self.format.name, self.decoded.dim()).unwrap()
    }

    /// Asserts the documented bound on each element of x · wᵀ.
    fn check<T: Number>(&self, x: &ArrayRef3<T>, found: &ArrayRef3<f64>) {
        let (x, w) = (x.mapv(|it| it.exact().re), &self.decoded);
        let narrow = match T::NAME {
            "f16" => 2_f64.powi(-11),
            "bf16" => 2_f64.powi(-8),
            _ => 0.0,
        };
        let mut allowed = w.abs() * (narrow + (w.dim().2 + 16) as f64 * 2_f64.powi(-24));
        if narrow > 0.0 && self.format.has_min {
            // With random codes, a group's scale is less than its largest weight.
            let group = (1, 1, self.format.group);
            Zip::from(allowed.exact_chunks_mut(group)).and(w.exact_chunks(group)).for_each(|mut allowed, w| {
                allowed += w.abs().fold(0.0, |most, it| it.max(most)) * 2_f64.powi(-14);
            });
        }
        let product = |x: &Array3<f64>, w: &Array3<f64>| {
            reference([1.0, 0.0], [x, &w.view().permuted_axes([0, 2, 1]), &Array3::zeros(found.dim())], [false; 2])
        };
        Zip::indexed(found).and(&product(&x, w)).and(&product(&x.abs(), &allowed)).for_each(
            |at, found, exact, bound| {
                assert!(
                    (found - exact).abs() <= *bound,
                    "{:?} by {}: {found} at {at:?}, not {exact}",
                    self.format,
                    T::NAME
                );
            },
        );
    }
}

const ORDINARY: [f32; 2] = [1e-3, 30.0];

fn activations<T: Number>(dim: (usize, usize, usize), largest: f64, rng: &mut SmallRng) -> Array3<T> {
    Array3::from_shape_simple_fn(dim, || T::of(rng.random_range(-1.0_f64..1.0).powi(3) * largest, 0.0))
}

/// x · wᵀ in `f32`.
fn product<T: Number>(engine: &OptimizedKernelEngine, x: &ArrayRef3<T>, weights: &Weights) -> Array3<f64>
where
    f32: OutputType<T, Element = f32>,
{
    let ((entries, m, _), (own_entries, n, _)) = (x.dim(), weights.decoded.dim());
    let mut c = Array3::from_elem((entries.max(own_entries), m, n), f32::NAN);
    engine.gemm_with(1.0, x, &weights.upload(engine).t(), 0.0, &mut c, &GemmOptions::new().output::<f32>()).unwrap();
    c.mapv(f64::from)
}

/// One product of random data, with sizes `[entries, m, n, k]`.
pub fn check_product<T: Number>(engine: &OptimizedKernelEngine, format: &str, [entries, m, n, k]: [usize; 4])
where
    f32: OutputType<T, Element = f32>,
{
    let rng = &mut SmallRng::seed_from_u64(1);
    let (weights, x) =
        (Weights::random(format, (entries, n, k), ORDINARY, rng), activations((entries, m, k), 1.0, rng));
    weights.check::<T>(&x, &product(engine, &x, &weights));
}

fn families_of<T: Number>(device: &Device) -> Vec<&'static str> {
    let families = families_for(device, &format!("gemm 8x256x1024:nt dtype={} b=q4_k", T::NAME));
    assert!(families.contains(&"tiled") && families.contains(&"qgemv"), "{families:?}");
    families
}

/// A random format, shape and config, plain or with an epilogue that is then undone.
fn check_random_config<T: Number>(family: &str, seed: u64)
where
    f32: OutputType<T, Element = f32>,
{
    let rng = &mut SmallRng::seed_from_u64(seed);
    let format = *Vec::from_iter(BlockFormat::all()).choose(rng).unwrap();
    let most_rows = if ["qgemv", "qdots"].contains(&family) { 8 } else { *[8, 40, 200].choose(rng).unwrap() };
    let (entries, m, n) = (rng.random_range(1..=2), rng.random_range(1..=most_rows), rng.random_range(2..=300));
    let k = rng.random_range(1..=2500_usize).next_multiple_of(format.block_size());
    let (weights, x) =
        (Weights::random(format.name, (entries, n, k), ORDINARY, rng), activations::<T>((entries, m, k), 1.0, rng));
    let problem = format!("gemm {m}x{n}x{k}:nt:b{entries} dtype={} b={} out=f32", T::NAME, format.name);
    let engine = randomly_pinned(device(), &problem, family, rng);
    let plain = product(&engine, &x, &weights);
    weights.check(&x, &plain);

    let (before, bias) = (integer_batch::<f32>(plain.dim(), 1), integers((1, n), 2));
    let (mut c, options) = (before.clone(), GemmOptions::new().bias(&engine.upload(&bias).unwrap()));
    let options = options.expression("relu(x)".parse().unwrap()).output::<f32>();
    engine.gemm_with(2.0, &x, &weights.upload(&engine).t(), -1.0, &mut c, &options).unwrap();
    Zip::from(&c).and(&plain).and(&(bias - before)).for_each(|found, plain, added| {
        let expected = (2.0 * plain + f64::from(*added)).max(0.0);
        assert!((f64::from(*found) - expected).abs() <= 1e-6 * (plain.abs() + 8.0), "{found}, not {expected}");
    });
}

#[test]
fn groups_in_every_family() {
    let rng = &mut SmallRng::seed_from_u64(seeds().start);
    for (family, format) in families_of::<f16>(device()).into_iter().zip(["q4_k", "q8_0", "mxfp4"].into_iter().cycle())
    {
        let sizes = random_sizes(rng, 20);
        let (owners, groups) = (owners(&sizes), sizes.len());
        let weights = Weights::random(format, (groups, 70, 512), ORDINARY, rng);
        let x = activations::<f16>((1, owners.len(), 512), 1.0, rng);
        let problem = format!("gemm {}x70x512:nt groups={groups} dtype=f16 b={format} out=f32", owners.len());
        let (engine, mut c) = (randomly_pinned(device(), &problem, family, rng), Array2::zeros((owners.len(), 70)));
        let (a, b) = (x.index_axis(Axis(0), 0), weights.upload(&engine).t());
        engine.gemm_grouped_into(&a, &b, &Array1::from(sizes), &mut c, &GemmOptions::new().output::<f32>()).unwrap();
        // Each row takes its place in the exact product of all rows with all weights.
        let mut all = Array3::from_shape_fn((groups, owners.len(), 70), |(group, i, j)| {
            a.row(i).mapv(f64::from).dot(&weights.decoded.slice(s![group, j, ..]))
        });
        c.indexed_iter().for_each(|((i, j), found)| all[[owners[i], i, j]] = f64::from(*found));
        weights.check(&x, &all);
    }
}

fn check_every_family<T: Number>(first_seed: u64, step: usize)
where
    f32: OutputType<T, Element = f32>,
{
    for (index, family) in (0..).zip(families_of::<T>(device())) {
        let step = if family.ends_with("mma") { 1 } else { step };
        seeds().step_by(step).for_each(|seed| check_random_config::<T>(family, first_seed + 10 * seed + index));
    }
}

#[test]
fn random_configs_of_f32() {
    check_every_family::<f32>(0, 4);
}

#[test]
fn random_configs_of_f16() {
    check_every_family::<f16>(10_000, 8);
}

#[test]
fn random_configs_of_bf16() {
    check_every_family::<bf16>(20_000, 8);
}

/// A narrowed activation, or a zero point that is subtracted after the sum, would show beside one of 10⁶.
#[test]
fn f32_meets_every_format_exactly_beside_huge_activations() {
    let (engine, rng) = (untuned(device()).build().unwrap(), &mut SmallRng::seed_from_u64(1));
    for format in BlockFormat::all() {
        let weights = Weights::random(format.name, (1, 37, 512), [1e-6, 1e6], rng);
        let mut x = activations::<f32>((1, 2, 512), 1.0, rng);
        x.slice_mut(s![.., 0, ..]).fill(0.0);
        (x[[0, 0, 301]], x[[0, 1, 77]]) = (1_048_577.0, 1e6);
        let found = product(&engine, &x, &weights);
        weights.check(&x, &found);
        let expected = weights.decoded.slice(s![0, .., 301]).mapv(|w| f64::from((w * 1_048_577.0) as f32));
        let is_rounded_twice_at_most =
            |found: &f64, exact: &f64| (found - exact).abs() <= exact.abs() * 2_f64.powi(-23);
        assert!(Zip::from(found.slice(s![0, 0, ..])).and(&expected).all(is_rounded_twice_at_most), "{format:?}");
    }
}

#[test]
fn weights_and_sums_beyond_the_range_of_f16_keep_the_bound() {
    let (engine, rng) = (untuned(device()).build().unwrap(), &mut SmallRng::seed_from_u64(2));
    for (format, peaks, m) in [("q8_0", [1e5, 1e7], 1), ("q4_k", [1e5, 1e8], 70), ("mxfp4", [1e-12, 1e-9], 70)] {
        let (weights, x) = (Weights::random(format, (1, 64, 256), peaks, rng), activations((1, m, 256), 6e4, rng));
        weights.check::<f16>(&x, &product(&engine, &x, &weights));
    }
}

#[test]
fn weights_may_be_a_and_the_other_input_may_lie_any_way() {
    let (engine, rng) = (untuned(device()).build().unwrap(), &mut SmallRng::seed_from_u64(3));
    let (weights, x) = (Weights::random("q5_0", (1, 21, 96), ORDINARY, rng), activations::<f32>((2, 3, 96), 1.0, rng));
    let w: QuantizedTensor<Ix2> = engine.upload_quantized(&weights.bytes, "Q5_0", (21, 96)).unwrap();
    assert_eq!((w.format(), w.dim(), w.t().dim()), ("q5_0", (21, 96), (96, 21)));

    let batch: Array3<f32> = engine.gemm(&by_columns(&x), &w.t()).unwrap();
    weights.check(&x, &batch.mapv(f64::from));
    let first = x.slice(s![..1, .., ..]);
    let transposed: Array2<f32> = engine.gemm(&w, &first.index_axis(Axis(0), 0).t()).unwrap();
    weights.check(&first, &transposed.t().insert_axis(Axis(0)).mapv(f64::from));
}

#[test]
fn weights_that_make_no_sense_are_refused() {
    let (engine, bytes) = (untuned(device()).build().unwrap(), [0; 2 * 18]);
    let refusal = |format, dim: (usize, usize)| engine.upload_quantized(&bytes, format, dim).unwrap_err().to_string();
    assert_eq!(refusal("q4_0", (3, 32)), "cannot read 3x32 weights of q4_0: they take 54 bytes, and 36 were given");
    assert!(refusal("q4_k", (2, 32)).contains("k is 32, but q4_k needs a multiple of 256"));
    assert!(refusal("q4_0", (usize::MAX, 1 << 40)).contains("and 36 were given"));
    assert!(refusal("iq2_xs", (2, 32)).contains("it must be one of q4_0, q4_1"));

    let w = engine.upload_quantized(&bytes, "q4_0", (2, 32)).unwrap();
    let other = untuned(device()).build().unwrap();
    for (error, cause) in [
        (engine.gemm(&Array2::<f32>::ones((4, 2)), &w).err(), "only along the rows"),
        (engine.gemm(&Array2::<f64>::ones((4, 32)), &w.t()).err(), "cannot multiply f64 by q4_0"),
        (engine.gemm::<f32, Ix2>(&w, &w.t()).err(), "only one of A and B"),
        (other.gemm(&Array2::<f32>::ones((4, 32)), &w.t()).err(), "another engine"),
    ] {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?}");
    }
    let mut c = Array2::from_elem((4, 2), 3.0_f32);
    let options = GemmOptions::new().bias(&engine.upload(&Array1::from_elem(2, 1.0_f32)).unwrap());
    engine.gemm_with(0.0, &Array2::from_elem((4, 32), f32::NAN), &w.t(), 2.0, &mut c, &options).unwrap();
    assert_eq!(c, Array2::from_elem((4, 2), 7.0));
}
