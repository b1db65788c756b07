//! A kernel's definition, such as `y[i] = sum j: m[i,j] * x[i+j-1]`.
//!
//! Its right side is an [`Expr`] whose variables are axes and tensor reads. A read that is out of bounds gives 0.

use crate::error::{Error, Result};
use crate::types::Expr;

/// The axes that a definition may use. The last is not an axis: its length is the range of the values in an index
/// tensor, such as `p` in `x[p[i]]`.
pub const AXES: [&str; 5] = ["i", "j", "k", "l", "n"];

/// A length for each axis, or a coordinate along each.
pub type Point = [usize; AXES.len()];

pub struct Definition {
    pub text: String,
    pub lengths: Point,
    /// There is one work-item for each point of the parallel axes. It loops over the reduced axes.
    pub parallel: Vec<usize>,
    pub reduced: Vec<usize>,
    pub reduction: Option<Reduction>,
    /// Whether it is written with `+=`, so that many work-items may add to one element.
    pub scatters: bool,
    /// The output is first.
    pub tensors: Vec<Tensor>,
    pub target: Access,
    pub reads: Vec<Access>,
    pub body: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
}

const REDUCTIONS: [(&str, Reduction); 4] =
    [("sum ", Reduction::Sum), ("mean ", Reduction::Mean), ("max ", Reduction::Max), ("min ", Reduction::Min)];

/// Dense and row-major.
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    /// Whether it is an index tensor, of `i32`.
    pub holds_indices: bool,
}

pub struct Access {
    text: String,
    /// What stands for it in the body, such as `x_1`.
    pub variable: String,
    pub tensor: usize,
    pub indices: Vec<Index>,
}

/// An affine function of the axes, such as `2*i+k-1`, or an index tensor's entry at one. Its text is valid C.
pub struct Index {
    pub text: String,
    /// The index tensor that is looked up, if there is one.
    pub lookup: Option<usize>,
    offset: i64,
    /// Each axis and its coefficient.
    terms: Vec<(usize, i64)>,
}

impl Definition {
    pub fn parse(text: &str, lengths: Point) -> Result<Self> {
        let invalid = || Error::invalid("definition", text, "it must be like y[i] = sum j: m[i,j] * x[j]");
        let (left, right) = text.split_once("= ").ok_or_else(invalid)?;
        let split =
            |&(word, reduction): &(&str, _)| Some((Some(reduction), right.strip_prefix(word)?.split_once(':')?));
        let (reduction, (reduced, body)) = REDUCTIONS.iter().find_map(split).unwrap_or((None, ("", right)));
        let reduced: Vec<usize> = reduced.split(',').filter_map(axis).collect();
        let mut parser = Parser { lengths, tensors: Vec::new(), reads: Vec::new() };
        let target = parser.access(left.trim_end_matches([' ', '+'])).ok_or_else(invalid)?;
        let body = parser.replace_reads(body).ok_or_else(invalid)?.parse()?;
        let Parser { tensors, reads, .. } = parser;
        let (text, scatters) = (text.to_owned(), left.ends_with('+'));
        let indices = || reads.iter().chain([&target]).flat_map(|access| &access.indices);
        let is_used = |axis: &usize| indices().any(|index| index.terms.iter().any(|(used, _)| used == axis));
        let parallel = (0..AXES.len()).filter(|axis| is_used(axis) && !reduced.contains(axis)).collect();
        Ok(Self { text, lengths, parallel, reduced, reduction, scatters, tensors, target, reads, body })
    }

    /// The number of points in the space of these axes.
    pub fn points(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.lengths[axis]).product()
    }

    /// Whether the access reaches each element of its tensor from exactly one point of the iteration space.
    pub fn is_one_to_one(&self, access: &Access) -> bool {
        let axes: Vec<usize> = access.indices.iter().filter_map(|index| axis(&index.text)).collect();
        let all = [&self.parallel[..], &self.reduced].concat();
        access.indices.len() == all.len()
            && all.iter().all(|axis| axes.contains(axis))
            && self.tensors[access.tensor].len() == self.points(&all)
    }
}

impl Tensor {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Index {
    /// The value of the affine function, before any lookup in an index tensor.
    pub fn at(&self, point: &Point) -> i64 {
        self.offset + self.terms.iter().map(|&(axis, factor)| factor * point[axis] as i64).sum::<i64>()
    }

    /// The least and the greatest value of the affine function.
    pub fn range(&self, lengths: &Point) -> [i64; 2] {
        let spans = || self.terms.iter().map(|&(axis, factor)| factor * (lengths[axis] as i64 - 1));
        [i64::min, i64::max].map(|extreme| self.offset + spans().map(|span| extreme(span, 0)).sum::<i64>())
    }

    /// The dimension that the index implies: its first axis's length times that axis's coefficient. A constant index
    /// implies just enough to be in bounds.
    fn length(&self, lengths: &Point) -> usize {
        match self.terms[..] {
            [(axis, factor), ..] => factor.unsigned_abs() as usize * lengths[axis],
            [] => self.offset.unsigned_abs() as usize + 1,
        }
    }
}

pub fn axis(name: &str) -> Option<usize> {
    AXES.iter().position(|axis| *axis == name)
}

/// Collects a definition's tensors and its distinct reads.
struct Parser {
    lengths: Point,
    tensors: Vec<Tensor>,
    reads: Vec<Access>,
}

impl Parser {
    /// Returns the body with a variable in place of each read.
    fn replace_reads(&mut self, mut rest: &str) -> Option<String> {
        let mut body = String::new();
        while let Some(bracket) = rest.find('[') {
            let start = rest[..bracket].trim_end_matches(|c: char| c.is_ascii_lowercase()).len();
            let mut depth = 0;
            let closes = |c| {
                depth += i32::from(c == '[') - i32::from(c == ']');
                depth == 0
            };
            let end = bracket + rest[bracket..].find(closes)?;
            let text = &rest[start..=end];
            if self.reads.iter().all(|read| read.text != text) {
                let read = self.access(text)?;
                self.reads.push(read);
            }
            body = body + &rest[..start] + &self.reads.iter().find(|read| read.text == text)?.variable;
            rest = &rest[end + 1..];
        }
        Some(body + rest)
    }

    fn access(&mut self, text: &str) -> Option<Access> {
        let (name, inner) = text.strip_suffix(']')?.split_once('[')?;
        let tensor = self.tensor(name, &[], false);
        let indices = inner.split(',').map(|text| self.index(text)).collect::<Option<Vec<Index>>>()?;
        let length = |index: &Index| index.lookup.map_or(index.length(&self.lengths), |_| self.lengths[AXES.len() - 1]);
        self.tensor(name, &Vec::from_iter(indices.iter().map(length)), false);
        let earlier = self.reads.iter().filter(|read| read.tensor == tensor).count();
        Some(Access { text: text.to_owned(), variable: format!("{name}_{earlier}"), tensor, indices })
    }

    fn index(&mut self, text: &str) -> Option<Index> {
        let indexed = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let mut index = Index { text: text.to_owned(), lookup: None, offset: 0, terms: Vec::new() };
        for term in indexed.map_or(text, |(_, sum)| sum).replace('-', "+-").split('+') {
            let (sign, term) = term.strip_prefix('-').map_or((1, term), |term| (-1, term));
            let (factor, name) = term.split_once('*').unwrap_or(("1", term));
            match axis(name) {
                Some(axis) => index.terms.push((axis, sign * factor.parse::<i64>().ok()?)),
                None => index.offset += sign * term.parse::<i64>().ok()?,
            }
        }
        index.lookup = indexed.map(|(name, _)| self.tensor(name, &[index.length(&self.lengths)], true));
        Some(index)
    }

    /// Finds or adds the tensor of this name, grows it to at least this shape, and returns its position.
    fn tensor(&mut self, name: &str, least: &[usize], holds_indices: bool) -> usize {
        let at = self.tensors.iter().position(|tensor| tensor.name == name).unwrap_or_else(|| {
            self.tensors.push(Tensor { name: name.to_owned(), shape: Vec::new(), holds_indices });
            self.tensors.len() - 1
        });
        let shape = &mut self.tensors[at].shape;
        shape.resize(shape.len().max(least.len()), 0);
        shape.iter_mut().zip(least).for_each(|(length, least)| *length = (*length).max(*least));
        at
    }
}
