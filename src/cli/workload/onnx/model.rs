//! A model's graph, as views of the file's bytes.

use crate::error::quoted;
use crate::onnx::element::ElementType;
use crate::onnx::schema::{
    any_type, attribute, dim, function, graph, model, node, opset, shape, tensor_type, value_info,
};
use crate::onnx::stored::Stored;
use crate::onnx::wire::Message;

/// A `ModelProto`.
pub struct Model<'a> {
    /// The opset version of the default domain, `ai.onnx`.
    pub opset: i64,
    /// The main graph.
    pub graph: Graph<'a>,
    /// The length of the file.
    pub bytes: usize,
    message: Message<'a>,
}

impl<'a> Model<'a> {
    /// Checks that the file is complete and that each tensor in it has all its values. It copies nothing.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let message = Message::parse(bytes, model::SCHEMA)?;
        let graph = match message.messages(model::GRAPH).count() {
            0 => return Err("it has no graph, so it is cut off or is no model".to_owned()),
            1 => Graph::new(message.message(model::GRAPH).unwrap_or_default())?,
            count => return Err(format!("it has {count} graphs")),
        };
        // Opset imports came with IR version 3. They follow the graph, so a file that is truncated there lacks them.
        let is_early = matches!(message.integer(model::IR_VERSION), Some(1 | 2));
        if !is_early && message.message(model::OPSET).is_none() {
            return Err("it has no opset, so it may be cut off".to_owned());
        }
        let standard = message.messages(model::OPSET).filter(|opset| is_standard(opset.text(opset::DOMAIN))).last();
        match standard.and_then(|opset| opset.integer(opset::VERSION)) {
            None if !is_early && graph.nodes().any(|node| node.domain().is_none()) => {
                Err("it has no opset for ONNX's own operators, so it may be cut off".to_owned())
            }
            version => Ok(Self { opset: version.unwrap_or(1), graph, bytes: bytes.len(), message }),
        }
    }

    /// The model-local functions.
    pub fn functions(&self) -> impl Iterator<Item = Function<'a>> + use<'a> {
        self.message.messages(model::FUNCTION).map(Function)
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// A `GraphProto`.
#[derive(Clone, Copy)]
pub struct Graph<'a>(Message<'a>);

impl<'a> Graph<'a> {
    fn new(message: Message<'a>) -> Result<Self, String> {
        let attributes = message.messages(graph::NODE).flat_map(|node| node.messages(node::ATTRIBUTE));
        let constants = attributes.flat_map(|attribute| attribute.messages(attribute::T));
        message.messages(graph::INITIALIZER).chain(constants).try_for_each(|tensor| Stored::new(tensor).map(drop))?;
        match Self(message).nodes().position(|node| node.operator().is_empty()) {
            Some(index) => Err(format!("node {index} has no operator")),
            None => Ok(Self(message)),
        }
    }

    /// The nodes, in topological order.
    pub fn nodes(self) -> impl Iterator<Item = Node<'a>> {
        self.0.messages(graph::NODE).map(|node| Node(node, &[]))
    }

    /// The weights and other constants.
    pub fn initializers(self) -> impl Iterator<Item = Stored<'a>> {
        self.0.messages(graph::INITIALIZER).flat_map(Stored::new)
    }

    /// The graph's inputs. Older models list their initializers here too.
    pub fn inputs(self) -> impl Iterator<Item = ValueInfo<'a>> {
        self.0.messages(graph::INPUT).map(ValueInfo)
    }

    /// The graph's outputs.
    pub fn outputs(self) -> impl Iterator<Item = ValueInfo<'a>> {
        self.0.messages(graph::OUTPUT).map(ValueInfo)
    }

    /// The declared types and shapes of intermediate tensors. Many models have none.
    pub fn value_info(self) -> impl Iterator<Item = ValueInfo<'a>> {
        self.0.messages(graph::VALUE_INFO).map(ValueInfo)
    }
}

/// A `FunctionProto`.
#[derive(Clone, Copy)]
pub struct Function<'a>(Message<'a>);

impl<'a> Function<'a> {
    /// Its domain, its name and its overload.
    pub fn key(self) -> [&'a str; 3] {
        [function::DOMAIN, function::NAME, function::OVERLOAD].map(|field| self.0.text(field))
    }

    pub fn inputs(self) -> impl Iterator<Item = &'a str> {
        self.0.texts(function::INPUT)
    }

    pub fn outputs(self) -> impl Iterator<Item = &'a str> {
        self.0.texts(function::OUTPUT)
    }

    pub fn nodes(self) -> impl Iterator<Item = Node<'a>> {
        self.0.messages(function::NODE).map(|node| Node(node, &[]))
    }
}

/// A `NodeProto`, and the stack of function calls that led to it. A missing attribute reads as `None`.
#[derive(Clone, Copy)]
pub struct Node<'a>(Message<'a>, &'a [(Node<'a>, Function<'a>)]);

impl<'a> Node<'a> {
    /// The node under this call stack, outermost call first. Its attributes may refer to those of the callers.
    pub fn within(self, calls: &'a [(Node<'a>, Function<'a>)]) -> Self {
        Self(self.0, calls)
    }

    /// The [key](Function::key) of the function that it calls, if it calls one.
    pub fn key(self) -> [&'a str; 3] {
        [node::DOMAIN, node::OP_TYPE, node::OVERLOAD].map(|field| self.0.text(field))
    }

    /// The `op_type`, such as `MatMul`.
    pub fn operator(self) -> &'a str {
        self.0.text(node::OP_TYPE)
    }

    /// The operator's domain, or `None` for the default domain.
    pub fn domain(self) -> Option<&'a str> {
        Some(self.0.text(node::DOMAIN)).filter(|domain| !is_standard(domain))
    }

    /// Its name for a message. An unnamed node takes the name of its first output.
    pub fn label(self) -> String {
        let name = self.0.text(node::NAME);
        quoted(if name.is_empty() { self.outputs().next().unwrap_or_default() } else { name })
    }

    /// The names of its inputs. An omitted optional input has an empty name.
    pub fn inputs(self) -> impl Iterator<Item = &'a str> {
        self.0.texts(node::INPUT)
    }

    /// The names of its outputs. An omitted optional output has an empty name.
    pub fn outputs(self) -> impl Iterator<Item = &'a str> {
        self.0.texts(node::OUTPUT)
    }

    /// An `INT` attribute. Some writers leave out a value of 0.
    pub fn int(self, name: &str) -> Option<i64> {
        Some(self.attribute(name)?.integer(attribute::I).unwrap_or(0))
    }

    /// A `FLOAT` attribute.
    pub fn float(self, name: &str) -> Option<f32> {
        Some(f32::from_bits(self.attribute(name)?.numbers(attribute::F).last().unwrap_or(0) as u32))
    }

    /// An `INTS` attribute.
    pub fn ints(self, name: &str) -> Option<impl Iterator<Item = i64> + use<'a>> {
        Some(self.attribute(name)?.numbers(attribute::INTS).map(u64::cast_signed))
    }

    /// A `FLOATS` attribute.
    pub fn floats(self, name: &str) -> Option<impl Iterator<Item = f32> + use<'a>> {
        Some(self.attribute(name)?.numbers(attribute::FLOATS).map(|bits| f32::from_bits(bits as u32)))
    }

    /// A `STRING` attribute.
    pub fn text(self, name: &str) -> Option<&'a str> {
        Some(self.attribute(name)?.text(attribute::S))
    }

    /// A `TENSOR` attribute.
    pub fn tensor(self, name: &str) -> Option<Stored<'a>> {
        Stored::new(self.attribute(name)?.message(attribute::T)?).ok()
    }

    /// A `GRAPH` attribute. The subgraph is validated only here, when it is first needed.
    pub fn graph(self, name: &str) -> Option<Result<Graph<'a>, String>> {
        let bytes = self.attribute(name)?.all_bytes(attribute::G).last()?;
        Some(Message::parse(bytes, graph::SCHEMA).and_then(Graph::new))
    }

    fn attribute(self, name: &str) -> Option<Message<'a>> {
        let named = |name: &str, attribute: &Message| attribute.text(attribute::NAME) == name;
        let own = self.0.messages(node::ATTRIBUTE).find(|attribute| named(name, attribute))?;
        match (own.text(attribute::REFERENCE), self.1.split_last()) {
            ("", _) => Some(own),
            (reference, innermost) => {
                let ((caller, function), outer) = innermost?;
                let default = || function.0.messages(function::DEFAULT).find(|attribute| named(reference, attribute));
                caller.within(outer).attribute(reference).or_else(default)
            }
        }
    }
}

/// A `ValueInfoProto`.
#[derive(Clone, Copy)]
pub struct ValueInfo<'a>(Message<'a>);

/// A declared dimension: a `dim_value`, a `dim_param`, or neither.
pub(super) enum Dim<'a> {
    Fixed(i64),
    Symbolic(&'a str),
    Unknown,
}

impl<'a> ValueInfo<'a> {
    /// The tensor's name.
    pub fn name(self) -> &'a str {
        self.0.text(value_info::NAME)
    }

    /// The element type and the dimensions. `None` if the value is not a tensor, or has no declared rank.
    pub(super) fn tensor(self) -> Option<(ElementType, impl Iterator<Item = Dim<'a>>)> {
        let tensor = self.0.message(value_info::TYPE)?.message(any_type::TENSOR)?;
        let dims = tensor.message(tensor_type::SHAPE)?.messages(shape::DIM).map(|dim| {
            match (dim.integer(dim::VALUE), dim.text(dim::PARAM)) {
                (Some(size @ 0..), _) => Dim::Fixed(size),
                // Some exporters write -1 or "?" for an unknown dimension.
                (_, "" | "?") => Dim::Unknown,
                (_, symbol) => Dim::Symbolic(symbol),
            }
        });
        Some((ElementType(tensor.integer(tensor_type::ELEMENT)?), dims))
    }
}
