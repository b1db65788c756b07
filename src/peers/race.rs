//! Times libraries on one problem, all in the same way and in turns, after checking each one's result.

use std::time::Instant;

use ndarray::Array2;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Peer, Product, Side};
use crate::device::DeviceKind;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::ops::{Data, Example, Op};
use crate::stats::median;
use crate::tune::{Effort, sample};
use crate::verify::Comparison;

/// One side's turn on a GPU: a warm-up, and one sample.
const TURN: Effort = Effort {
    check: false,
    warmup_calls: 1,
    warmup_time: 0.1,
    burst_time: 0.05,
    samples: 1,
    hopeless_above: None,
    allowance: 4.0,
};

/// On a CPU, the last side's threads must stop spinning, which takes OpenBLAS over 0.1 s, and this side's must spread.
const CPU_TURN: Effort = Effort { warmup_time: 0.3, burst_time: 0.1, ..TURN };

/// A side that has run for this many seconds sits out the rounds after its third.
const ENOUGH_TIME: f64 = 5.0;
const ENOUGH_ROUNDS: usize = 3;

/// For each library in order, seconds per call in each round.
pub type Times = Vec<Vec<f64>>;

/// Races libraries over `rounds` rounds. Each is represented by its fastest side.
pub fn race(op: &Op, peers: &[&dyn Peer], kind: DeviceKind, rounds: u32) -> Result<Times> {
    let product = Product::new(op);
    let mut runners = Vec::new();
    for (index, peer) in peers.iter().enumerate() {
        runners.extend(peer.sides(&product)?.into_iter().map(|side| Runner { peer: index, side, times: Vec::new() }));
    }
    for example in [Data::Whole, Data::Random].map(|data| op.example(data)) {
        let buffers = [0, 1, 2].map(|i| spread(&example.patterns[i], product.layouts[i], product.lens[i]));
        for runner in &mut runners {
            let blame =
                |error: Error| Error::Environment(format!("{} failed on {op}: {error}", peers[runner.peer].name()));
            check(&mut *runner.side, &product, &buffers, &example).map_err(blame)?;
        }
    }
    // The examples repeat their rows. What is timed repeats nothing.
    let mut rng = SmallRng::seed_from_u64(0);
    let buffers = product.lens.map(|len| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect());
    runners.iter_mut().try_for_each(|runner| runner.side.load(&buffers))?;
    let turn = if kind == DeviceKind::Cpu { CPU_TURN } else { TURN };
    for _ in 0..rounds {
        runners.iter_mut().try_for_each(|runner| runner.take_turn(&turn))?;
    }
    let fastest = |peer: usize| {
        let sides = runners.iter().filter(|runner| runner.peer == peer).map(|runner| runner.times.clone());
        sides.min_by(|one, other| median(one).total_cmp(&median(other))).unwrap_or_default()
    };
    Ok((0..peers.len()).map(fastest).collect())
}

struct Runner<'a> {
    peer: usize,
    side: Box<dyn Side + 'a>,
    times: Vec<f64>,
}

impl Runner<'_> {
    fn take_turn(&mut self, turn: &Effort) -> Result<()> {
        if self.times.len() >= ENOUGH_ROUNDS && self.times.iter().sum::<f64>() > ENOUGH_TIME {
            return Ok(());
        }
        self.side.activate()?;
        self.times.extend(sample(turn, |calls| {
            let began = Instant::now();
            (0..calls).try_for_each(|_| self.side.call())?;
            self.side.wait()?;
            Ok(began.elapsed().as_secs_f64())
        })?);
        Ok(())
    }
}

/// A buffer in which `pattern` repeats over `layout`.
fn spread(pattern: &Array2<f32>, layout: Layout, len: usize) -> Vec<f32> {
    let mut buffer = vec![0.0; len];
    for row in 0..layout.shape[0] {
        let places =
            buffer[layout.offset + row * layout.strides[0] as usize..].iter_mut().step_by(layout.strides[1] as usize);
        let values = pattern.row(row % pattern.nrows());
        places.zip(values.iter().cycle()).take(layout.shape[1]).for_each(|(place, value)| *place = *value);
    }
    buffer
}

fn check(side: &mut dyn Side, product: &Product, buffers: &[Vec<f32>; 3], example: &Example) -> Result<()> {
    let mut output = vec![0.0; product.lens[2]];
    side.load(buffers)?;
    side.activate()?;
    side.call()?;
    side.wait()?;
    side.read(&mut output)?;
    let mut comparison = Comparison::default();
    output[product.layouts[2].offset..].chunks(product.leading[2]).enumerate().try_for_each(|(row, line)| {
        let [expected, tolerance] =
            [&example.expected, &example.tolerance].map(|all| all.row(row % all.nrows()).to_vec());
        comparison.add(&line[..product.sizes[1]], &expected, &tolerance, |column| format!("C[{row}, {column}]"))
    })
}
