//! Multiplies host arrays, and then chains two layers on the device. Run it before and after `gemm-tune sweep`.

use std::time::Instant;

use gemm_tune::ndarray::Array2;
use gemm_tune::{OptimizedKernelEngine, Result};

const SIDE: usize = 1024;
const PASSES: u32 = 10;

fn main() -> std::process::ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(1, |()| 0).into()
}

fn run() -> Result<()> {
    let engine = OptimizedKernelEngine::new()?;
    let x = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| ((i + 2 * j) % 7) as f32 - 3.0);
    let w = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| ((3 * i + j) % 5) as f32 - 2.0);
    println!("{}\n{}", engine.device().map_or("the host", |device| device.name()), engine.explain(&x, &w)?);

    let y = engine.gemm(&x, &w)?;
    println!("y[0, 0] is {}, and ndarray says {}", y[(0, 0)], x.row(0).dot(&w.column(0)));

    // Tensors stay on the device, so these calls copy nothing and do not wait.
    let (x, w) = (engine.upload(&x)?, engine.upload(&w)?);
    let (mut hidden, mut output) = (engine.zeros((SIDE, SIDE))?, engine.zeros((SIDE, SIDE))?);
    let began = Instant::now();
    for _ in 0..PASSES {
        engine.gemm_into(1.0, &x, &w, 0.0, &mut hidden)?;
        engine.gemm_into(1.0, &hidden, &w, 0.0, &mut output)?;
    }
    engine.finish()?;
    let flops = f64::from(2 * PASSES) * 2.0 * (SIDE as f64).powi(3);
    println!("on the device: {:.0} GFLOPS", flops / began.elapsed().as_secs_f64() / 1e9);
    Ok(())
}
