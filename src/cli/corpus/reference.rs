//! What a definition's kernels must give on random data. The host works in `f64`, and takes no derivative.

use std::collections::{BTreeSet, HashMap};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::definition::{AXES, Access, Definition, Fold, Point, Tensor, axis};
use crate::error::{Error, Result};

/// The step of the finite differences. It is far more than a device's rounding, so a branch that a device might take
/// the other way is within it.
const STEP: f64 = 4e-6;

/// How far a gradient may be off, as a share of the largest in its tensor, or of 1.
const GRADIENT_TOLERANCE: f64 = 1e-4;

/// The loosest bound on an output that still tests it, and the most by which slopes may differ on the two sides of an
/// input. Data that exceeds either lies on a branch, and is drawn again.
const SMOOTH: f64 = 2e-3;
const DRAWS: u64 = 64;

const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// Both maps go by the names of buffers.
pub struct Example {
    pub inputs: HashMap<String, Vec<f64>>,
    /// Each element's value, and the most by which a device may miss it.
    pub answers: HashMap<String, Vec<(f64, f64)>>,
}

impl Example {
    pub fn new(definition: &Definition, backward: bool) -> Result<Self> {
        let unfit = || Error::Environment(format!("no data was found that avoids the branches of {}", definition.text));
        (0..DRAWS).find_map(|seed| Host::new(definition, seed).example(backward)).ok_or_else(unfit)
    }
}

/// The body at one place.
struct Term {
    point: Point,
    /// The element of each read, if it has one.
    elements: Vec<Option<usize>>,
}

struct Host<'a> {
    definition: &'a Definition,
    /// Each tensor's elements. In the output's place is `dy`.
    data: Vec<Vec<f64>>,
    /// The terms of each element of the output.
    terms: Vec<Vec<Term>>,
}

impl<'a> Host<'a> {
    fn new(definition: &'a Definition, seed: u64) -> Self {
        let Definition { tensors, lengths, target, reads, free, folded, .. } = definition;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut draw = |tensor: &Tensor| match tensor.is_table {
            true => rng.random_range(0..lengths[AXES.len() - 1]) as f64,
            false => f64::from(rng.random_range(-1.5..1.5_f32)),
        };
        let data = tensors.iter().map(|tensor| (0..tensor.len()).map(|_| draw(tensor)).collect()).collect();
        let mut host = Self { definition, data, terms: (0..tensors[0].len()).map(|_| Vec::new()).collect() };
        let axes = [&free[..], folded].concat();
        for mut place in 0..definition.places(&axes) {
            let mut point = Point::default();
            for &axis in axes.iter().rev() {
                (point[axis], place) = (place % lengths[axis], place / lengths[axis]);
            }
            if let Some(output) = host.element(target, &point) {
                let elements = reads.iter().map(|read| host.element(read, &point)).collect();
                host.terms[output].push(Term { point, elements });
            }
        }
        host
    }

    fn element(&self, access: &Access, point: &Point) -> Option<usize> {
        let shape = &self.definition.tensors[access.tensor].shape;
        access.indices.iter().zip(shape).try_fold(0, |element, (index, &length)| {
            let sum = usize::try_from(index.at(point)).ok()?;
            let place = index.table.map_or(sum, |table| self.data[table][sum] as usize);
            (place < length).then_some(element * length + place)
        })
    }

    fn example(mut self, backward: bool) -> Option<Example> {
        let tensors = &self.definition.tensors;
        let output: Vec<(f64, f64)> = self.terms.iter().map(|terms| self.bounded(terms)).collect();
        if !output.iter().all(|(value, bound)| *bound <= SMOOTH * (1.0 + value.abs())) {
            return None;
        }
        let mut answers = HashMap::from([(tensors[0].name.clone(), output)]);
        for (at, tensor) in tensors.iter().enumerate().skip(1).filter(|(_, tensor)| backward && !tensor.is_table) {
            answers.insert(format!("d{}", tensor.name), self.differences(at)?);
        }
        let names =
            tensors.iter().enumerate().map(|(at, tensor)| format!("{}{}", if at == 0 { "d" } else { "" }, tensor.name));
        Some(Example { inputs: names.zip(self.data).collect(), answers })
    }

    /// The slope of the sum of `dy` times `y`, along each element of an input.
    fn differences(&mut self, tensor: usize) -> Option<Vec<(f64, f64)>> {
        let mut readers = vec![BTreeSet::new(); self.data[tensor].len()];
        for (output, term) in
            self.terms.iter().enumerate().flat_map(|(at, terms)| terms.iter().map(move |term| (at, term)))
        {
            let reads = self.definition.reads.iter().zip(&term.elements).filter(|(read, _)| read.tensor == tensor);
            reads.filter_map(|(_, element)| *element).for_each(|element| _ = readers[element].insert(output));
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
        // A kink that is too slight to be told from a curve moves the slope by no more than the two sides differ.
        let answer = |[left, right]: [f64; 2]| {
            let score = (right - left).abs();
            (score <= SMOOTH * scale).then_some(((left + right) / 2.0, GRADIENT_TOLERANCE * scale + score))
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
        self.fold(terms.iter().map(|term| {
            let values: Vec<(&str, f64)> = names.iter().map(|name| (*name, self.variable(term, name))).collect();
            body.evaluate(&values).unwrap_or(f64::NAN)
        }))
    }

    /// The same, with the error that OpenCL permits in the terms, and that of a sum in any order.
    fn bounded(&self, terms: &[Term]) -> (f64, f64) {
        let within =
            |term: &Term| self.definition.body.evaluate_within(|name| (self.variable(term, name), 0.0), ROUNDOFF);
        let parts: Vec<(f64, f64)> = terms.iter().map(within).collect();
        let errors = parts.iter().map(|(value, error)| error + (terms.len() + 3) as f64 * ROUNDOFF * value.abs());
        let bound = match self.definition.fold {
            Some(Fold::Max | Fold::Min) => errors.fold(0.0, f64::max),
            _ => self.fold(errors),
        };
        (self.fold(parts.iter().map(|(value, _)| *value)), bound)
    }

    fn fold(&self, terms: impl Iterator<Item = f64>) -> f64 {
        match self.definition.fold {
            None | Some(Fold::Sum) => terms.sum(),
            Some(Fold::Mean) => terms.sum::<f64>() / self.definition.places(&self.definition.folded) as f64,
            Some(Fold::Max) => terms.fold(f64::NEG_INFINITY, f64::max),
            Some(Fold::Min) => terms.fold(f64::INFINITY, f64::min),
        }
    }
}
