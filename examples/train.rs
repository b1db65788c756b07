//! Trains a small convolutional network, on the device, to tell which way the stripes of a noisy picture run.
//!
//! It fails unless the mean cross-entropy on pictures that it has never seen falls from about 1.39 to below 0.05.

use std::f32::consts::{PI, TAU};
use std::process::ExitCode;

use gemm_tune::Reduction::{Max, Mean, Sum};
use gemm_tune::ndarray::{Array, Array2, Array4, Ix2, IxDyn};
use gemm_tune::{Axes, ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const BATCH: usize = 32;
const SIDE: usize = 16;
const CLASSES: usize = 4;
const STEPS: usize = 150;
const GOAL: f32 = 0.05;

type Tensor = DeviceTensor<f32, IxDyn>;

/// Two convolutions with relu, the mean over the picture, and a linear layer.
struct Network<'a> {
    engine: &'a OptimizedKernelEngine,
    /// The weights and the bias of each layer in turn.
    parameters: Vec<Tensor>,
    velocities: Vec<Tensor>,
}

impl<'a> Network<'a> {
    fn new(engine: &'a OptimizedKernelEngine, rng: &mut SmallRng) -> Result<Self> {
        let layers: [(&[usize], usize); 3] = [(&[8, 1, 3, 3], 8), (&[16, 8, 3, 3], 16), (&[16, CLASSES], CLASSES)];
        let mut parameters = Vec::new();
        for (shape, outputs) in layers {
            let limit = (6.0 * outputs as f32 / shape.iter().product::<usize>() as f32).sqrt();
            parameters.push(engine.upload(&Array::from_shape_simple_fn(shape, || rng.random_range(-limit..limit)))?);
            parameters.push(engine.zeros(IxDyn(&[outputs]))?);
        }
        let velocities = parameters.iter().map(|parameter| engine.zeros(parameter.shape())).collect::<Result<_>>()?;
        Ok(Self { engine, parameters, velocities })
    }

    /// Returns the loss on a batch, and then takes a step of gradient descent with momentum.
    fn step(&mut self, pictures: &Array4<f32>, labels: &Array2<f32>) -> Result<f32> {
        let (engine, [w1, b1, w2, b2, w3, b3]) = (self.engine, std::array::from_fn(|at| &self.parameters[at]));
        let halving = ConvOptions::new().stride([2, 2]).padding([1; 4]).expression("relu(x)".parse()?);
        let (first, second, last) = (halving.clone().bias(b1), halving.bias(b2), GemmOptions::new().bias(b3));
        let w3 = w3.clone().into_dimensionality::<Ix2>()?;

        let x = engine.upload(pictures)?;
        let h1 = engine.conv2d_resident(&x, w1, &first)?;
        let h2 = engine.conv2d_resident(&h1, w2, &second)?;
        let pooled = engine.reduce(Mean, &h2, [2, 3])?.into_dimensionality::<Ix2>()?;
        let mut scores = engine.zeros((BATCH, CLASSES))?;
        engine.gemm_with(1.0, &pooled, &w3, 0.0, &mut scores, &last)?;
        let (loss, dscores) = cross_entropy(engine, &scores, labels)?;

        let third = engine.gemm_backward(1.0, &pooled, &w3, &last, &dscores)?;
        let second =
            engine.conv2d_backward(&h1, w2, &second, &engine.reduce_gradient(Mean, &h2, [2, 3], &third.a()?)?)?;
        let first = engine.conv2d_backward(&x, w1, &first, &second.input()?)?;
        let gradients = [
            [first.filters()?.into_dyn(), first.bias()?],
            [second.filters()?.into_dyn(), second.bias()?],
            [third.b()?.into_dyn(), third.bias()?],
        ];
        self.descend(gradients.as_flattened()).map(|()| loss)
    }

    fn descend(&mut self, gradients: &[Tensor]) -> Result<()> {
        let (momentum, descent) = ("0.9 * v + g".parse()?, "p - 0.05 * v".parse()?);
        for ((p, v), g) in self.parameters.iter_mut().zip(&mut self.velocities).zip(gradients) {
            self.engine.map_into(&momentum, &[("v", &v.clone()), ("g", g)], v)?;
            self.engine.map_into(&descent, &[("p", &p.clone()), ("v", v)], p)?;
        }
        Ok(())
    }
}

/// The mean loss of a softmax, and its gradient by the scores.
fn cross_entropy(
    engine: &OptimizedKernelEngine,
    scores: &DeviceTensor<f32>,
    labels: &Array2<f32>,
) -> Result<(f32, Tensor)> {
    let rows = || Axes::from(1).keep_dims(true);
    let shifted = engine.map(&"s - top".parse()?, &[("s", scores), ("top", &engine.reduce(Max, scores, rows())?)])?;
    let total = engine.reduce(Sum, &engine.map(&"exp(s)".parse()?, &[("s", &shifted)])?, rows())?;
    let of_each = |text: &str| engine.map(&text.parse()?, &[("s", &shifted), ("total", &total), ("label", labels)]);
    let loss = engine.reduce(Sum, &of_each("label * (log(total) - s)")?, Axes::ALL)?.to_array()?[[]];
    Ok((loss / BATCH as f32, of_each(&format!("(exp(s) / total - label) / {BATCH}"))?))
}

/// New pictures, and for each a row that is 1 at its class.
fn draw(rng: &mut SmallRng) -> (Array4<f32>, Array2<f32>) {
    let (mut pictures, mut labels) = (Array4::zeros((BATCH, 1, SIDE, SIDE)), Array2::zeros((BATCH, CLASSES)));
    for (mut picture, mut label) in pictures.outer_iter_mut().zip(labels.outer_iter_mut()) {
        let (class, frequency, phase) =
            (rng.random_range(0..CLASSES), rng.random_range(0.8..1.6), rng.random_range(0.0..TAU));
        let (down, across) = (class as f32 * PI / CLASSES as f32).sin_cos();
        label[class] = 1.0;
        for ((_, row, column), pixel) in picture.indexed_iter_mut() {
            *pixel =
                (frequency * (down * row as f32 + across * column as f32) + phase).sin() + rng.random_range(-1.0..1.0);
        }
    }
    (pictures, labels)
}

/// Returns the mean loss of the last ten batches. Each batch is new, so that is a loss on unseen pictures.
fn train() -> Result<f32> {
    let (engine, mut rng) = (OptimizedKernelEngine::new()?, SmallRng::seed_from_u64(1));
    let (mut network, mut losses) = (Network::new(&engine, &mut rng)?, Vec::new());
    for step in 0..STEPS {
        let (pictures, labels) = draw(&mut rng);
        losses.push(network.step(&pictures, &labels)?);
        if step % 15 == 0 {
            println!("step {step:3}: loss {:.4}", losses[step]);
        }
    }
    Ok(losses[STEPS - 10..].iter().sum::<f32>() / 10.0)
}

fn main() -> ExitCode {
    match train() {
        Ok(loss) if loss < GOAL => {
            println!("the last ten batches have a loss of {loss:.4}, below the goal of {GOAL}");
            return ExitCode::SUCCESS;
        }
        Ok(loss) => eprintln!("error: the last ten batches have a loss of {loss:.4}, and the goal is {GOAL}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
