//! How near maps and reductions of 256 MB come to the speed at which the device copies.
//!
//! Run it with `cargo bench --bench bandwidth`. `GEMM_TUNE_DEVICE` and `GEMM_TUNE_DB` apply. With `-- --problems` it
//! only prints its problems, as `gemm-tune sweep --shapes` takes them. With `-- --f16` the elements are `f16`.

use gemm_tune::internals::{Context, Op, Queue, median, time_burst, time_interleaved};
use gemm_tune::ndarray::{Array, IxDyn};
use gemm_tune::{Axes, DeviceTensor, Error, Expr, OptimizedKernelEngine, Reduction, Result, Tensor, Value, f16};
use rand::RngExt;

const BYTES: usize = 256 << 20;
const ROWS: usize = 8192;
const ROUNDS: usize = 15;

type Run<'a> = Box<dyn FnMut(u32) -> Result<f64> + 'a>;

/// A call that is timed.
enum Work {
    /// An expression of the matrix `x`, another one `y`, a `row` and a `column`.
    Map(&'static str),
    /// A reduction over one axis of `x`, or both.
    Reduce(Reduction, Option<isize>),
}

impl Work {
    fn all() -> Vec<Self> {
        let maps = ["relu(x)", "gelu(x)", "x*y+1", "relu(x+row)", "relu(x+column)"].map(Self::Map);
        let reductions = [Reduction::Sum, Reduction::Product, Reduction::Max, Reduction::Min, Reduction::Mean];
        let reductions = reductions.into_iter().flat_map(|kind| [0, 1].map(|axis| Self::Reduce(kind, Some(axis))));
        maps.into_iter().chain(reductions).chain([Self::Reduce(Reduction::Sum, None)]).collect()
    }

    fn problem(&self, columns: usize, dtype: &str) -> Result<Op> {
        let (name, rest) = match self {
            Self::Map(text) if text.contains("row") => ("map", format!("{text} in=ij/j")),
            Self::Map(text) if text.contains("column") => ("map", format!("{text} in=ij/i")),
            Self::Map(text) => ("map", (*text).to_owned()),
            Self::Reduce(kind, Some(axis)) => ("reduce", format!("{kind} axes={axis}")),
            Self::Reduce(kind, None) => ("reduce", kind.to_string()),
        };
        format!("{name} {ROWS}x{columns} {rest} dtype={dtype}").parse()
    }

    /// Times a burst of so many calls, into an output that is made once.
    fn prepare<'a, T: Value>(
        &self,
        engine: &'a OptimizedKernelEngine,
        inputs: &'a [(&str, &dyn Tensor<T>)],
        mut output: DeviceTensor<T, IxDyn>,
    ) -> Result<Run<'a>> {
        let mut call: Box<dyn FnMut() -> Result<()>> = match *self {
            Self::Map(text) => {
                let expression: Expr = text.parse()?;
                Box::new(move || engine.map_into(&expression, inputs, &mut output))
            }
            Self::Reduce(kind, axis) => {
                let axes = axis.map_or(Axes::ALL, Axes::from);
                let mut output = engine.reduce(kind, inputs[0].1, axes.clone())?;
                Box::new(move || engine.reduce_into(kind, inputs[0].1, axes.clone(), &mut output))
            }
        };
        Ok(Box::new(move |calls| time_burst(calls, &mut call, || engine.finish())))
    }
}

fn main() -> Result<()> {
    if std::env::args().any(|word| word == "--f16") { measure("f16", f16::from_f32) } else { measure("f32", f32::from) }
}

fn measure<T: Value>(dtype: &str, convert: fn(f32) -> T) -> Result<()> {
    let (columns, work) = (BYTES / ROWS / size_of::<T>(), Work::all());
    let problems = work.iter().map(|work| work.problem(columns, dtype)).collect::<Result<Vec<Op>>>()?;
    if std::env::args().any(|word| word == "--problems") {
        println!("{}", problems.iter().map(Op::to_string).collect::<Vec<_>>().join(","));
        return Ok(());
    }
    let engine = &OptimizedKernelEngine::builder().note_wanted(false).build()?;
    let device = engine.device().ok_or(Error::Environment("there is no OpenCL device".to_owned()))?;
    let mut rng = rand::rng();
    let mut random =
        |shape: &[usize]| engine.upload(&Array::from_shape_simple_fn(shape, || convert(rng.random_range(-2.0..2.0))));
    let [x, y, output] = [random(&[ROWS, columns])?, random(&[ROWS, columns])?, random(&[ROWS, columns])?];
    let inputs: [(&str, &dyn Tensor<T>); 4] =
        [("x", &x), ("y", &y), ("row", &random(&[columns])?), ("column", &random(&[ROWS, 1])?)];

    let context = Context::new(device, None)?;
    let (queue, from, to) = (Queue::new(&context)?, context.allocate(BYTES)?, context.allocate(BYTES)?);
    queue.write(&from, 0, &(0..BYTES / 8).map(|_| rand::random()).collect::<Vec<u64>>())?;
    let driver: Run<'_> =
        Box::new(|calls| time_burst(calls, || queue.copy(&from, 0..BYTES, &to, 0), || queue.finish()));
    let mut runs = vec![driver, Work::Map("x").prepare(engine, &inputs, output.clone())?];
    for work in &work {
        runs.push(work.prepare(engine, &inputs, output.clone())?);
    }

    let copies = ["copy, by the driver", "copy, by a kernel"].map(|name| (name.to_owned(), 2 * BYTES as u128));
    let rows: Vec<_> = copies.into_iter().chain(problems.iter().map(|op| (op.to_string(), op.bytes()))).collect();
    let times = time_interleaved(device.kind(), runs.len(), ROUNDS, |index, calls| runs[index](calls))?;
    let seconds: Vec<f64> = times.iter().map(|times| median(times)).collect();
    let copy = 2.0 * BYTES as f64 / seconds[0].min(seconds[1]);
    println!("{}\n{:<56} {:>10} {:>8} {:>20}", device.name(), "problem", "µs", "GB/s", "of the faster copy");
    for ((name, bytes), seconds) in rows.into_iter().zip(seconds) {
        let speed = bytes as f64 / seconds;
        println!("{name:<56} {:>10.1} {:>8.1} {:>20.2}", seconds * 1e6, speed / 1e9, speed / copy);
    }
    Ok(())
}
