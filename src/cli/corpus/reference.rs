//! The host reference for a definition's kernels, on random data. It computes in `f64`, and takes gradients by finite
//! differences, so it does not rely on the symbolic derivatives that it checks.

use std::collections::{BTreeSet, HashMap};
use std::iter::once;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::definition::{AXES, Access, Definition, Point, Reduction, Tensor, axis};
use crate::error::{Error, Result};

/// The step of the finite differences. It is far more than a device's rounding, so a branch that a device might take
/// the other way is within it.
const STEP: f64 = 4e-6;

/// The tolerance of a gradient, relative to the largest in its tensor, or to 1 if that is more.
const GRADIENT_TOLERANCE: f64 = 1e-4;

/// The largest relative tolerance that still tests an output, and the largest relative gap between the two one-sided
/// differences at an input. Data that exceeds either is too near a branch, and is drawn again, up to `DRAWS` times.
const SMOOTHNESS: f64 = 2e-3;
const DRAWS: u64 = 64;

const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// Random inputs and the expected outputs, both by the name of the buffer.
pub struct TestCase {
    pub inputs: HashMap<String, Vec<f64>>,
    /// Each element's value, and its absolute tolerance.
    pub expected: HashMap<String, Vec<(f64, f64)>>,
}

impl TestCase {
    pub fn new(definition: &Definition, backward: bool) -> Result<Self> {
        let error = || Error::Environment(format!("no data was found that avoids the branches of {}", definition.text));
        (0..DRAWS).find_map(|seed| Interpreter::new(definition, seed).test_case(backward)).ok_or_else(error)
    }
}

/// One term of an output element: the body at one point of the iteration space.
struct Term {
    point: Point,
    /// The element that each read loads, or `None` if it is out of bounds.
    elements: Vec<Option<usize>>,
}

struct Interpreter<'a> {
    definition: &'a Definition,
    /// Each tensor's elements. The output's slot holds `dy`.
    data: Vec<Vec<f64>>,
    /// The terms of each element of the output.
    terms: Vec<Vec<Term>>,
}

impl<'a> Interpreter<'a> {
    fn new(definition: &'a Definition, seed: u64) -> Self {
        let Definition { tensors, lengths, target, reads, parallel, reduced, .. } = definition;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut draw = |tensor: &Tensor| match tensor.holds_indices {
            true => rng.random_range(0..lengths[AXES.len() - 1]) as f64,
            false => f64::from(rng.random_range(-1.5..1.5_f32)),
        };
        let data = tensors.iter().map(|tensor| (0..tensor.len()).map(|_| draw(tensor)).collect()).collect();
        let mut interpreter = Self { definition, data, terms: (0..tensors[0].len()).map(|_| Vec::new()).collect() };
        let axes = [&parallel[..], reduced].concat();
        for mut linear in 0..definition.points(&axes) {
            let mut point = Point::default();
            for &axis in axes.iter().rev() {
                (point[axis], linear) = (linear % lengths[axis], linear / lengths[axis]);
            }
            if let Some(output) = interpreter.element(target, &point) {
                let elements = reads.iter().map(|read| interpreter.element(read, &point)).collect();
                interpreter.terms[output].push(Term { point, elements });
            }
        }
        interpreter
    }

    fn element(&self, access: &Access, point: &Point) -> Option<usize> {
        let shape = &self.definition.tensors[access.tensor].shape;
        access.indices.iter().zip(shape).try_fold(0, |element, (index, &length)| {
            let affine = usize::try_from(index.at(point)).ok()?;
            let coordinate = index.lookup.map_or(affine, |tensor| self.data[tensor][affine] as usize);
            (coordinate < length).then_some(element * length + coordinate)
        })
    }

    fn test_case(mut self, backward: bool) -> Option<TestCase> {
        let tensors = &self.definition.tensors;
        let output: Vec<(f64, f64)> = self.terms.iter().map(|terms| self.value_and_tolerance(terms)).collect();
        if !output.iter().all(|(value, bound)| *bound <= SMOOTHNESS * (1.0 + value.abs())) {
            return None;
        }
        let mut expected = HashMap::from([(tensors[0].name.clone(), output)]);
        for (at, tensor) in tensors.iter().enumerate().skip(1).filter(|(_, tensor)| backward && !tensor.holds_indices) {
            expected.insert(format!("d{}", tensor.name), self.finite_differences(at)?);
        }
        let names = once(format!("d{}", tensors[0].name)).chain(tensors[1..].iter().map(|tensor| tensor.name.clone()));
        Some(TestCase { inputs: names.zip(self.data).collect(), expected })
    }

    /// The central difference of the dot product of `dy` and `y` at each element of an input, and its tolerance.
    fn finite_differences(&mut self, tensor: usize) -> Option<Vec<(f64, f64)>> {
        let mut readers = vec![BTreeSet::new(); self.data[tensor].len()];
        for (output, terms) in self.terms.iter().enumerate() {
            let reads = terms.iter().flat_map(|term| self.definition.reads.iter().zip(&term.elements));
            for element in reads.filter(|(read, _)| read.tensor == tensor).filter_map(|(_, element)| *element) {
                readers[element].insert(output);
            }
        }
        let mut slopes = Vec::new();
        for (element, outputs) in readers.iter().enumerate() {
            let start = self.data[tensor][element];
            let [below, above, at] = [-STEP, STEP, 0.0].map(|step| {
                self.data[tensor][element] = start + step;
                outputs.iter().map(|&output| self.data[0][output] * self.value(&self.terms[output])).sum::<f64>()
            });
            slopes.push([(at - below) / STEP, (above - at) / STEP]);
        }
        let scale = slopes.iter().map(|[left, right]| left.abs().min(right.abs())).fold(1.0, f64::max);
        // A kink too slight to tell from curvature adds an error of at most the gap between the one-sided differences.
        let answer = |[left, right]: [f64; 2]| {
            let gap = (right - left).abs();
            (gap <= SMOOTHNESS * scale).then_some(((left + right) / 2.0, GRADIENT_TOLERANCE * scale + gap))
        };
        slopes.into_iter().map(answer).collect()
    }

    fn variable(&self, term: &Term, name: &str) -> f64 {
        let mut reads = self.definition.reads.iter().zip(&term.elements);
        match reads.find(|(read, _)| read.variable == name) {
            Some((read, element)) => element.map_or(0.0, |element| self.data[read.tensor][element]),
            None => axis(name).map_or(f64::NAN, |axis| term.point[axis] as f64),
        }
    }

    /// One element of the output.
    fn value(&self, terms: &[Term]) -> f64 {
        let (body, names) = (&self.definition.body, self.definition.body.variables());
        self.reduce(terms.iter().map(|term| {
            let values: Vec<(&str, f64)> = names.iter().map(|name| (*name, self.variable(term, name))).collect();
            body.evaluate(&values).unwrap_or(f64::NAN)
        }))
    }

    /// One element of the output, and its tolerance: the error that OpenCL permits in each term, plus the rounding
    /// error of a sum in any order.
    fn value_and_tolerance(&self, terms: &[Term]) -> (f64, f64) {
        let within =
            |term: &Term| self.definition.body.evaluate_within(|name| (self.variable(term, name), 0.0), ROUNDOFF);
        let parts: Vec<(f64, f64)> = terms.iter().map(within).collect();
        let errors = parts.iter().map(|(value, error)| error + (terms.len() + 3) as f64 * ROUNDOFF * value.abs());
        let bound = match self.definition.reduction {
            Some(Reduction::Max | Reduction::Min) => errors.fold(0.0, f64::max),
            _ => self.reduce(errors),
        };
        (self.reduce(parts.iter().map(|(value, _)| *value)), bound)
    }

    fn reduce(&self, terms: impl Iterator<Item = f64>) -> f64 {
        match self.definition.reduction {
            None | Some(Reduction::Sum) => terms.sum(),
            Some(Reduction::Mean) => terms.sum::<f64>() / self.definition.points(&self.definition.reduced) as f64,
            Some(Reduction::Max) => terms.fold(f64::NEG_INFINITY, f64::max),
            Some(Reduction::Min) => terms.fold(f64::INFINITY, f64::min),
        }
    }
}
