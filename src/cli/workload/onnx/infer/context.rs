//! What an operator's inference rule sees: the node, and what is known of its inputs. ONNX's `InferenceContext`.

use std::cell::Cell;
use std::rc::Rc;

use super::Inferred;
use super::tensor::{self, MAX_VALUES, Size, TensorInfo};
use crate::cli::format::count;
use crate::cli::workload::onnx::model::Node;
use crate::error::quoted;
use crate::onnx::element::ElementType;

/// Why a shape is unknown or a node is skipped. Everything downstream of one failure shares its cause.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The model's inputs have symbolic dimensions that `--dim` has not given a value.
    UnboundDims(Rc<str>),
    /// The tensor is an optional input that the call of a function omits.
    Omitted,
    Other(Rc<str>),
}

impl Cause {
    pub fn new(text: String) -> Self {
        Self::Other(text.into())
    }

    pub fn text(&self) -> &str {
        match self {
            Self::UnboundDims(text) | Self::Other(text) => text,
            Self::Omitted => "it is omitted",
        }
    }

    /// The note for this cause, given the labels of the nodes whose problems are skipped because of it.
    pub fn note(&self, skipped: &[String]) -> String {
        let (nodes, text) = (count(skipped.len(), "node"), self.text());
        match self {
            _ if skipped.is_empty() => text.to_owned(),
            // This cause affects most nodes, whose names would bury the advice.
            Self::UnboundDims(_) => format!("skipped {nodes}: {text}"),
            _ => format!("skipped {nodes} ({}): {text}", skipped.join(", ")),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Onnx,
    /// `com.microsoft`: the contrib operators of ONNX Runtime.
    Contrib,
    /// `com.microsoft.nchwc`: ONNX Runtime's operators for CPUs, on the blocked layout NCHWc.
    Nchwc,
    Other,
}

/// An unknown input matters only if a rule reads it. So a GEMM whose bias has an unknown shape is still found.
pub struct NodeContext<'a> {
    pub node: Node<'a>,
    pub opset: i64,
    /// `None` for an omitted optional input.
    pub inputs: Vec<Option<&'a Inferred>>,
    /// The cause of the first unknown input that the current rule has read.
    unknown_input: Cell<Option<&'a Cause>>,
}

impl<'a> NodeContext<'a> {
    pub fn new(node: Node<'a>, opset: i64, inputs: Vec<Option<&'a Inferred>>) -> Self {
        Self { node, opset, inputs, unknown_input: Cell::new(None) }
    }

    /// Runs a rule. If the rule read an unknown input, returns that input's cause in place of its result.
    pub fn apply<T>(&self, rule: impl FnOnce(&Self) -> T) -> Result<T, Cause> {
        let result = rule(self);
        self.unknown_input.take().map_or(Ok(result), |cause| Err(cause.clone()))
    }

    pub fn operator(&self) -> (Domain, &'a str) {
        let domain = match self.node.domain() {
            None => Domain::Onnx,
            Some("com.microsoft") => Domain::Contrib,
            Some("com.microsoft.nchwc") => Domain::Nchwc,
            Some(_) => Domain::Other,
        };
        (domain, self.node.operator())
    }

    pub fn is_given(&self, position: usize) -> bool {
        self.inputs.get(position).is_some_and(Option::is_some)
    }

    /// Reads an input without failing the rule if it is unknown.
    pub fn peek(&self, position: usize) -> Option<&'a TensorInfo> {
        self.inputs.get(position).copied()??.as_ref().ok()
    }

    /// `None` if the input is omitted or unknown. An unknown one also fails the rule: see [`apply`](Self::apply).
    pub fn optional(&self, position: usize) -> Option<&'a TensorInfo> {
        let inferred = self.inputs.get(position).copied()??;
        inferred.as_ref().inspect_err(|cause| self.unknown_input.set(self.unknown_input.get().or(Some(cause)))).ok()
    }

    pub fn input(&self, position: usize) -> Result<&'a TensorInfo, String> {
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
    pub fn type_attribute(&self, name: &str) -> Option<ElementType> {
        self.node.int(name).filter(|code| *code != 0).map(ElementType)
    }

    pub fn all(&self) -> impl Iterator<Item = &'a TensorInfo> {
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

    /// A scalar input, as an integer.
    pub fn size(&self, position: usize) -> Result<Size, String> {
        Ok(Size::from(self.scalar(position)? as i64))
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
        match self.node.ints(name).map(|ints| Vec::from_iter(ints.take(MAX_VALUES + 1).map(Size::from))) {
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

    /// An attribute that counts something, such as heads. The limit lets a rule multiply a few without overflow.
    pub fn count(&self, name: &str) -> Result<Size, String> {
        let count = Some(self.int(name, 0)).filter(|count| (1..=1 << 30).contains(count));
        count.ok_or_else(|| format!("its {name} is missing, or is not a count"))
    }

    /// The attribute `axis`, normalised for the rank of the first input.
    pub fn axis(&self, default: Size) -> Result<usize, String> {
        tensor::axis(self.int("axis", default), self.input(0)?.rank())
    }
}

/// Checks that a list has `count` entries.
pub fn with_length<T>(name: &str, list: Vec<T>, count: usize) -> Result<Vec<T>, String> {
    if list.len() == count { Ok(list) } else { Err(format!("{name} has {} entries, and needs {count}", list.len())) }
}
