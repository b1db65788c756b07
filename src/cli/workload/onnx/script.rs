//! Small models for the tests, written as text: `Shape <batch,3>; Reshape <6,2> $0 allowzero=1`.
//!
//! | Word | Meaning |
//! |---|---|
//! | `<2,n,?>`, `<10:2,3>` | An input of the graph, of `float` or of the type with that number |
//! | `3`, `[1,2]`, `0.5`, `[1.0,2.0]` | An initializer |
//! | `$0`, `_` | The first node's output, and an omitted optional input |
//! | `axis=1`, `perm=[1,0]`, `mode=edge` | An attribute |
//! | `then_branch={Relu~<2>}` | A subgraph, with `~` for its spaces |
//! | `+$0.1`, `declared=<2,3>` | One more output, and the `value_info` of the first |

use ndarray::{Array, arr0};

use crate::onnx::schema::{any_type, attribute, dim, graph, model, node, opset, shape, tensor_type, value_info};
use crate::onnx::wire::Field;
use crate::onnx::{Form, Tensor, Values};

pub fn model(script: &str) -> Vec<u8> {
    let standard = field(model::OPSET, number(opset::VERSION, 18));
    [number(model::IR_VERSION, 8), field(model::GRAPH, graph(script, "$")), standard].concat()
}

pub fn number(field: Field, number: i64) -> Vec<u8> {
    let mut out = Vec::new();
    field.put_number(&mut out, number.cast_unsigned());
    out
}

pub fn field(field: Field, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    field.put_bytes(&mut out, payload.as_ref());
    out
}

/// A graph whose output is the last node's first output.
fn graph(script: &str, prefix: &str) -> Vec<u8> {
    let nodes = script.split(';').enumerate().map(|(index, line)| statement(line, &format!("{prefix}{index}")));
    let result = field(value_info::NAME, format!("{prefix}{}", script.matches(';').count()));
    nodes.flatten().chain(field(graph::OUTPUT, result)).collect()
}

/// The graph's fields for one node: its inputs, initializers and `value_info`, and then the node itself.
fn statement(line: &str, name: &str) -> Vec<u8> {
    let mut words = line.split_whitespace();
    let operator = words.next().unwrap();
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let mut node = [field(node::OP_TYPE, operator), field(node::DOMAIN, domain), field(node::OUTPUT, name)].concat();
    let mut graph = Vec::new();
    for (position, word) in words.enumerate() {
        match word.split_once('=') {
            Some(("declared", text)) => graph.extend(field(graph::VALUE_INFO, declared(name, text))),
            Some((key, text)) => node.extend(field(node::ATTRIBUTE, attribute(key, text))),
            None if word.starts_with('+') => node.extend(field(node::OUTPUT, &word[1..])),
            None if word == "_" || word.starts_with('$') => node.extend(field(node::INPUT, word.trim_matches('_'))),
            None => {
                let input = format!("x{}_{position}", name.trim_matches('$'));
                graph.extend(match word.starts_with('<') {
                    true => field(graph::INPUT, declared(&input, word)),
                    false => field(graph::INITIALIZER, Tensor::new(&input, values(word)).to_bytes(Form::Raw)),
                });
                node.extend(field(node::INPUT, input));
            }
        }
    }
    [graph, field(graph::NODE, node)].concat()
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.trim_matches(['[', ']', '<', '>']).split_terminator(',')
}

fn declared(name: &str, text: &str) -> Vec<u8> {
    let (element, dims) = text[1..].split_once(':').unwrap_or(("1", text));
    let dim = |size: &str| size.parse().map_or_else(|_| field(dim::PARAM, size), |size| number(dim::VALUE, size));
    let shape = Vec::from_iter(entries(dims).flat_map(|size| field(shape::DIM, dim(size))));
    let tensor = [number(tensor_type::ELEMENT, element.parse().unwrap()), field(tensor_type::SHAPE, shape)].concat();
    [field(value_info::NAME, name), field(value_info::TYPE, field(any_type::TENSOR, tensor))].concat()
}

fn values(text: &str) -> Values {
    match (text.starts_with('['), text.contains('.')) {
        (true, true) => Array::from_iter(entries(text).map(|entry| entry.parse::<f32>().unwrap())).into(),
        (true, false) => Array::from_iter(entries(text).map(|entry| entry.parse::<i64>().unwrap())).into(),
        (false, true) => arr0(text.parse::<f32>().unwrap()).into(),
        (false, false) => arr0(text.parse::<i64>().unwrap()).into(),
    }
}

fn attribute(name: &str, text: &str) -> Vec<u8> {
    let value = match text.as_bytes()[0] {
        _ if name == "value" => field(attribute::T, Tensor::new("", values(text)).to_bytes(Form::Typed)),
        b'{' => field(attribute::G, graph(&text[1..text.len() - 1].replace('~', " "), name)),
        b'[' => entries(text).flat_map(|entry| number(attribute::INTS, entry.parse().unwrap())).collect(),
        _ => text.parse().map_or_else(|_| field(attribute::S, text), |int| number(attribute::I, int)),
    };
    [field(attribute::NAME, name), value].concat()
}
