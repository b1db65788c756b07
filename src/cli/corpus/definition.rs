//! A kernel's definition, such as `y[i] = sum j: m[i,j] * x[i+j-1]`.
//!
//! Its right side is an [`Expr`] whose variables are axes and reads. A read beyond an input's edge gives 0.

use crate::error::{Error, Result};
use crate::types::Expr;

/// The axes that a definition may use. The last is no axis, but the length of whatever a table indexes.
pub const AXES: [&str; 5] = ["i", "j", "k", "l", "n"];

/// A length for each axis, or a place along each.
pub type Point = [usize; AXES.len()];

pub struct Definition {
    pub text: String,
    pub lengths: Point,
    /// The axes that have a work-item for each place, and those that a work-item folds.
    pub free: Vec<usize>,
    pub folded: Vec<usize>,
    pub fold: Option<Fold>,
    /// Whether it is written with `+=`, so that many work-items may meet in one element.
    pub scatters: bool,
    /// The output is first.
    pub tensors: Vec<Tensor>,
    pub target: Access,
    pub reads: Vec<Access>,
    pub body: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Mean,
    Max,
    Min,
}

/// Dense and row-major.
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    /// Whether it holds indices.
    pub is_table: bool,
}

pub struct Access {
    /// What stands for it in the body, such as `x_1`.
    pub variable: String,
    pub tensor: usize,
    pub indices: Vec<Index>,
}

/// A sum of axes with whole factors, or the entry of a table at such a sum. Its text is C.
pub struct Index {
    pub text: String,
    pub table: Option<usize>,
    shift: i64,
    steps: Vec<(usize, i64)>,
}

impl Definition {
    pub fn parse(text: &str, lengths: Point) -> Result<Self> {
        let invalid = || Error::invalid("definition", text, "it must be like y[i] = sum j: m[i,j] * x[j]");
        let (left, right) = text.split_once("= ").ok_or_else(invalid)?;
        let folds = [("sum ", Fold::Sum), ("mean ", Fold::Mean), ("max ", Fold::Max), ("min ", Fold::Min)];
        let head = folds.iter().find_map(|(word, fold)| Some((*fold, right.strip_prefix(word)?.split_once(':')?)));
        let (fold, (folded, body)) = head.map_or((None, ("", right)), |(fold, parts)| (Some(fold), parts));
        let folded: Vec<usize> = folded.split(',').filter_map(axis).collect();
        let mut reader = Reader { lengths, tensors: Vec::new(), reads: Vec::new() };
        let target = reader.access(left.trim_end_matches([' ', '+'])).ok_or_else(invalid)?;
        let body = reader.named(body).ok_or_else(invalid)?.parse()?;
        let Reader { tensors, reads, .. } = reader;
        let (reads, scatters) = (Vec::from_iter(reads.into_iter().map(|(_, read)| read)), left.ends_with('+'));
        let indices = || reads.iter().chain([&target]).flat_map(|access| &access.indices);
        let is_used = |axis: &usize| indices().any(|index| index.steps.iter().any(|(used, _)| used == axis));
        let free = (0..AXES.len()).filter(|axis| is_used(axis) && !folded.contains(axis)).collect();
        Ok(Self { text: text.to_owned(), lengths, free, folded, fold, scatters, tensors, target, reads, body })
    }

    /// The number of places along some axes together.
    pub fn places(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.lengths[axis]).product()
    }

    /// Whether it reaches each element of its tensor from exactly one place along all the axes.
    pub fn is_one_to_one(&self, access: &Access) -> bool {
        let axes: Vec<usize> = access.indices.iter().filter_map(|index| axis(&index.text)).collect();
        let all = [&self.free[..], &self.folded].concat();
        access.indices.len() == all.len()
            && all.iter().all(|axis| axes.contains(axis))
            && self.tensors[access.tensor].len() == self.places(&all)
    }
}

impl Tensor {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Index {
    /// The sum, which a table has yet to look up.
    pub fn at(&self, point: &Point) -> i64 {
        self.shift + self.steps.iter().map(|&(axis, step)| step * point[axis] as i64).sum::<i64>()
    }

    /// The least and the greatest sum.
    pub fn reach(&self, lengths: &Point) -> [i64; 2] {
        let spans = || self.steps.iter().map(|&(axis, step)| step * (lengths[axis] as i64 - 1));
        [i64::min, i64::max].map(|side| self.shift + spans().map(|span| side(span, 0)).sum::<i64>())
    }

    /// The length that it gives its tensor: that of its first axis, times that axis's factor, or else enough.
    fn length(&self, lengths: &Point) -> usize {
        match self.steps[..] {
            [(axis, step), ..] => step.unsigned_abs() as usize * lengths[axis],
            [] => self.shift.unsigned_abs() as usize + 1,
        }
    }
}

pub fn axis(name: &str) -> Option<usize> {
    AXES.iter().position(|axis| *axis == name)
}

/// Collects a definition's tensors and reads.
struct Reader {
    lengths: Point,
    tensors: Vec<Tensor>,
    /// Each with its text.
    reads: Vec<(String, Access)>,
}

impl Reader {
    /// A body with a variable in place of each read.
    fn named(&mut self, mut rest: &str) -> Option<String> {
        let mut named = String::new();
        while let Some(bracket) = rest.find('[') {
            let start = rest[..bracket].trim_end_matches(|c: char| c.is_ascii_lowercase()).len();
            let mut depth = 0;
            let end = bracket
                + rest[bracket..].find(|c| {
                    depth += i32::from(c == '[') - i32::from(c == ']');
                    depth == 0
                })?;
            let text = &rest[start..=end];
            if self.reads.iter().all(|(earlier, _)| earlier != text) {
                let read = self.access(text)?;
                self.reads.push((text.to_owned(), read));
            }
            named = named + &rest[..start] + &self.reads.iter().find(|(read, _)| read == text)?.1.variable;
            rest = &rest[end + 1..];
        }
        Some(named + rest)
    }

    fn access(&mut self, text: &str) -> Option<Access> {
        let (name, inner) = text.strip_suffix(']')?.split_once('[')?;
        let tensor = self.tensor(name, &[], false);
        let indices = inner.split(',').map(|text| self.index(text)).collect::<Option<Vec<Index>>>()?;
        let length = |index: &Index| index.table.map_or(index.length(&self.lengths), |_| self.lengths[AXES.len() - 1]);
        self.tensor(name, &Vec::from_iter(indices.iter().map(length)), false);
        let earlier = self.reads.iter().filter(|(_, read)| read.tensor == tensor).count();
        Some(Access { variable: format!("{name}_{earlier}"), tensor, indices })
    }

    fn index(&mut self, text: &str) -> Option<Index> {
        let lookup = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let mut index = Index { text: text.to_owned(), table: None, shift: 0, steps: Vec::new() };
        for term in lookup.map_or(text, |(_, sum)| sum).replace('-', "+-").split('+') {
            let (sign, term) = term.strip_prefix('-').map_or((1, term), |term| (-1, term));
            let (factor, name) = term.split_once('*').unwrap_or(("1", term));
            match axis(name) {
                Some(axis) => index.steps.push((axis, sign * factor.parse::<i64>().ok()?)),
                None => index.shift += sign * term.parse::<i64>().ok()?,
            }
        }
        index.table = lookup.map(|(name, _)| self.tensor(name, &[index.length(&self.lengths)], true));
        Some(index)
    }

    /// The tensor of this name, grown to at least this shape.
    fn tensor(&mut self, name: &str, least: &[usize], is_table: bool) -> usize {
        let at = self.tensors.iter().position(|tensor| tensor.name == name).unwrap_or_else(|| {
            self.tensors.push(Tensor { name: name.to_owned(), shape: Vec::new(), is_table });
            self.tensors.len() - 1
        });
        let shape = &mut self.tensors[at].shape;
        shape.resize(shape.len().max(least.len()), 0);
        shape.iter_mut().zip(least).for_each(|(length, least)| *length = (*length).max(*least));
        at
    }
}
