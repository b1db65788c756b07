//! A node together with what is known of its inputs: all that a rule sees.

use super::fact::{self, Fact, MAX_VALUES, Size};
use crate::error::quoted;
use crate::onnx::model::Node;

pub struct Step<'a> {
    pub node: Node<'a>,
    pub opset: i64,
    /// `None` for an optional input that is left out.
    pub inputs: Vec<Option<&'a Fact>>,
}

impl<'a> Step<'a> {
    pub fn optional(&self, position: usize) -> Option<&'a Fact> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn input(&self, position: usize) -> Result<&'a Fact, String> {
        self.optional(position).ok_or_else(|| format!("its input {position} is missing"))
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Fact> {
        self.inputs.iter().flatten().copied()
    }

    pub fn values(&self, position: usize) -> Result<&'a [f64], String> {
        self.input(position)?.values.as_deref().ok_or_else(|| {
            let name = quoted(self.node.inputs().nth(position).unwrap_or_default());
            format!("it needs the values of {name}, which are not known before the model runs")
        })
    }

    pub fn scalar(&self, position: usize) -> Result<f64, String> {
        match self.values(position)? {
            [value] => Ok(*value),
            values => Err(format!("its input {position} has {} values, and must have one", values.len())),
        }
    }

    pub fn sizes(&self, position: usize) -> Result<Vec<Size>, String> {
        Ok(self.values(position)?.iter().map(|&value| Size::from(value as i64)).collect())
    }

    pub fn int(&self, name: &str, default: Size) -> Size {
        self.node.int(name).map_or(default, Size::from)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<Size>>, String> {
        let ints = self.node.ints(name).map(|ints| Vec::from_iter(ints.take(MAX_VALUES + 1).map(Size::from)));
        match ints {
            Some(ints) if ints.len() > MAX_VALUES => Err(format!("{name} has more than {MAX_VALUES} entries")),
            ints => Ok(ints),
        }
    }

    /// A list that early opsets give as an attribute, and later ones as an input.
    pub fn list(&self, name: &str, position: usize) -> Result<Option<Vec<Size>>, String> {
        match self.optional(position) {
            Some(_) => self.sizes(position).map(Some),
            None => self.ints(name),
        }
    }

    pub fn required_list(&self, name: &str, position: usize) -> Result<Vec<Size>, String> {
        self.list(name, position)?.ok_or_else(|| format!("it has no {name}"))
    }

    /// The attribute `axis`, of the first input.
    pub fn axis(&self, default: Size) -> Result<usize, String> {
        fact::axis(self.int("axis", default), self.input(0)?.rank())
    }
}

/// Requires that a list has an entry for each of `count` things.
pub fn counted<T>(name: &str, list: Vec<T>, count: usize) -> Result<Vec<T>, String> {
    if list.len() == count { Ok(list) } else { Err(format!("{name} has {} entries, and needs {count}", list.len())) }
}
