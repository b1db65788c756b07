//! A node together with what is known of its inputs: all that a rule sees.

use std::cell::Cell;

use super::Known;
use super::tensor::{self, Fact, MAX_VALUES, Size};
use super::unresolved::Cause;
use crate::cli::workload::onnx::model::Node;
use crate::error::quoted;
use crate::onnx::element::ElementType;

/// Whose operator a node is.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Onnx,
    /// ONNX Runtime's own.
    Runtime,
    /// Those that it saves for a CPU, whose channels are in blocks.
    Blocked,
    Other,
}

impl Domain {
    pub fn of(node: Node) -> Self {
        match node.domain() {
            None => Self::Onnx,
            Some("com.microsoft") => Self::Runtime,
            Some("com.microsoft.nchwc") => Self::Blocked,
            Some(_) => Self::Other,
        }
    }
}

/// An input that is not known matters only if a rule asks for it. So a GEMM whose bias is not known is still found.
pub struct Step<'a> {
    pub node: Node<'a>,
    pub opset: i64,
    /// `None` for an optional input that is left out.
    pub inputs: Vec<Option<&'a Known>>,
    /// Why the first input that a rule has asked for in vain is not known.
    obstacle: Cell<Option<&'a Cause>>,
}

impl<'a> Step<'a> {
    pub fn new(node: Node<'a>, opset: i64, inputs: Vec<Option<&'a Known>>) -> Self {
        Self { node, opset, inputs, obstacle: Cell::new(None) }
    }

    /// What a rule gives, unless it has asked for an input that is not known.
    pub fn apply<T>(&self, rule: impl FnOnce(&Self) -> T) -> Result<T, Cause> {
        let result = rule(self);
        self.obstacle.take().map_or(Ok(result), |cause| Err(cause.clone()))
    }

    pub fn operator(&self) -> (Domain, &'a str) {
        (Domain::of(self.node), self.node.operator())
    }

    pub fn is_given(&self, position: usize) -> bool {
        self.inputs.get(position).is_some_and(Option::is_some)
    }

    /// An input that the rule can do without, if it is known.
    pub fn peek(&self, position: usize) -> Option<&'a Fact> {
        self.inputs.get(position).copied()??.as_ref().ok()
    }

    pub fn optional(&self, position: usize) -> Option<&'a Fact> {
        let known = self.inputs.get(position).copied()??;
        known.as_ref().inspect_err(|cause| self.obstacle.set(self.obstacle.get().or(Some(cause)))).ok()
    }

    pub fn input(&self, position: usize) -> Result<&'a Fact, String> {
        self.optional(position).ok_or_else(|| format!("its input {position} is missing"))
    }

    /// The shape of an input that must have `N` axes.
    pub fn shape<const N: usize>(&self, position: usize) -> Result<[Size; N], String> {
        let shape = &self.input(position)?.shape;
        shape[..].try_into().map_err(|_| format!("its input {position} is {shape:?}, and must have {N} axes"))
    }

    pub fn element(&self, position: usize) -> Result<ElementType, String> {
        self.input(position).map(|input| input.element)
    }

    /// The type that an attribute names, if it names one.
    pub fn stated_type(&self, name: &str) -> Option<ElementType> {
        self.node.int(name).filter(|code| *code != 0).map(ElementType)
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Fact> {
        (0..self.inputs.len()).filter_map(|position| self.optional(position))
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

    /// An attribute that counts something, such as heads. The limit lets a rule multiply a few such.
    pub fn count(&self, name: &str) -> Result<Size, String> {
        let count = Some(self.int(name, 0)).filter(|count| (1..=1 << 30).contains(count));
        count.ok_or_else(|| format!("its {name} is missing, or is not a count"))
    }

    /// The attribute `axis`, of the first input.
    pub fn axis(&self, default: Size) -> Result<usize, String> {
        tensor::axis(self.int("axis", default), self.input(0)?.rank())
    }
}

/// Requires that a list has an entry for each of `count` things.
pub fn counted<T>(name: &str, list: Vec<T>, count: usize) -> Result<Vec<T>, String> {
    if list.len() == count { Ok(list) } else { Err(format!("{name} has {} entries, and needs {count}", list.len())) }
}
