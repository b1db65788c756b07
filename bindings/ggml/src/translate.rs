//! Translates one of ggml's operations into a node of the engine's graph. An error says why it is declined.
//!
//! Every view here has four axes, from the outermost. ggml numbers them the other way round.

use gemm_tune::Expr;
use gemm_tune::bindings::graph::{
    Dtype, GemmEpilogue, Graph, Indexing, Narrowing, Node, Normalization, Operation, Order, Role, Rope, Steps, Tensor,
    View,
};

use crate::description::{self, Kind, OPERANDS};

type Result<T> = std::result::Result<T, String>;

/// The engine's sort is quadratic. That suits a router's scores, but not a vocabulary.
const MAX_SORTED: usize = 1024;

/// `regions` are those of the operands' bases, and then of the result's. Constants are added to the graph.
pub fn translate(given: &description::Operation, regions: [usize; OPERANDS + 1], graph: &mut Graph) -> Result<Node> {
    let tensor =
        |layout: &description::Layout, region| layout.view().map(|(dtype, view)| Tensor { region, dtype, view });
    let operand = |at: usize| tensor(&given.operands[at], regions[at]);
    let optional = |at: usize| (!given.operands[at].is_absent()).then(|| operand(at)).transpose();
    if given.result.is_i64() || given.operands[0].is_i64() {
        return Err("only indices can be of i64".to_owned());
    }
    let (x, y, parameters) = (operand(0)?, tensor(&given.result, regions[OPERANDS])?, given.parameters());
    match given.kind {
        Kind::Map => map(given.expression(), x, optional(1)?, y, parameters, graph),
        Kind::Copy => copy(x, y),
        Kind::Matmul => matmul(&x, &operand(1)?, &y, narrowing(parameters[0])),
        Kind::Experts => experts(&x, &operand(1)?, &operand(2)?, &y, narrowing(parameters[0])),
        Kind::SumRows => sum_rows(&x, &y, graph),
        Kind::Argsort => argsort(x, y, parameters[0] != 0.0),
        Kind::Gather => gather(x, &operand(1)?, y),
        Kind::Scatter => scatter(&x, &operand(1)?, &y),
        Kind::Softmax => softmax(&x, optional(1)?, &y, parameters[0]),
        Kind::RmsNorm => Ok(normalization(Normalization::Rms, vec![(Role::X, x)], y, parameters[0])),
        Kind::LayerNorm => Ok(normalization(Normalization::Layer, vec![(Role::X, x)], y, parameters[0])),
        Kind::Rope => Ok(rope(x, &operand(1)?, optional(2)?, y, parameters, graph)),
        Kind::Attention => attention([x, operand(1)?, operand(2)?], optional(3)?, &y, parameters[0]),
        Kind::Nothing | Kind::Unsupported => Err("the engine has no such operation".to_owned()),
    }
}

/// ggml broadcasts a smaller tensor by repeating all of it along an axis. So each axis is split in two, and the smaller
/// tensor is broadcast along the first.
struct Repetition {
    shape: Vec<usize>,
    /// The smaller tensor's length along each axis.
    periods: Vec<usize>,
}

impl Repetition {
    fn new(larger: &View, smaller: &View) -> Result<Self> {
        let divides = larger.shape.iter().zip(&smaller.shape).all(|(length, period)| length.is_multiple_of(*period));
        let repetition = Self { shape: larger.shape.to_vec(), periods: smaller.shape.to_vec() };
        if divides { Ok(repetition) } else { Err("an operand cannot be repeated to the result's shape".to_owned()) }
    }

    /// The split view of a tensor of either shape. Further axes in front stay as they are.
    fn split(&self, tensor: &Tensor) -> Tensor {
        let mut view = tensor.view.clone();
        let first = view.shape.len() - self.shape.len();
        for (axis, (&length, &period)) in self.shape.iter().zip(&self.periods).enumerate().rev() {
            view = match view.shape[first + axis] == length {
                true => view.split(first + axis, length / period),
                false => view.with_axis(first + axis, (length / period, 0)),
            };
        }
        tensor.viewed(view)
    }
}

fn map(text: &str, a: Tensor, b: Option<Tensor>, y: Tensor, parameters: [f32; 8], graph: &mut Graph) -> Result<Node> {
    let expression: Expr = text.parse().map_err(|error| format!("{error}"))?;
    let repetition = Repetition::new(&y.view, &b.as_ref().unwrap_or(&a).view)?;
    let (a, b, output) = (repetition.split(&a), b.map(|b| repetition.split(&b)), repetition.split(&y));
    // As constants of the expression, each new value would be another kernel to build.
    let mut number = |value: f32| {
        let constant = graph.constant(vec![value]);
        constant.view.broadcast(&output.view.shape).map(|view| constant.viewed(view))
    };
    let input = |name: &str| match name {
        "a" => Some(a.clone()),
        "b" => b.clone(),
        _ => number(parameters[usize::from(name == "q")]),
    };
    let inputs = expression.variables().into_iter().map(input).collect::<Option<_>>().ok_or("an operand is missing")?;
    Ok(Node { operation: Operation::Map(expression), inputs, output })
}

/// The two have the same number of elements, in any shapes.
fn copy(x: Tensor, y: Tensor) -> Result<Node> {
    let (mut x, mut y) = match (x.view.regrouped(&y.view.shape), y.view.regrouped(&x.view.shape)) {
        (_, Some(view)) => (x, y.viewed(view)),
        (Some(view), _) => (x.viewed(view), y),
        _ => return Err("neither tensor can take the other's shape".to_owned()),
    };
    if x.dtype == y.dtype {
        return Ok(Node {
            operation: Operation::Map("a".parse().map_err(|error| format!("{error}"))?),
            inputs: vec![x],
            output: y,
        });
    }
    if x.view.strides[3] != 1 || y.view.strides[3] != 1 {
        [x, y] = [x, y].map(|tensor| tensor.viewed(tensor.view.clone().with_last_axis((1, 1))));
    }
    Ok(Node::rows(Steps::default(), vec![(Role::X, x)], y))
}

/// Reads a `gt_narrowing` of `shim/engine.h`.
fn narrowing(parameter: f32) -> Narrowing {
    [Narrowing::Never, Narrowing::Bf16, Narrowing::Any][parameter as usize]
}

/// Neighbouring matrices of activations share one of the weights, as the heads of grouped-query attention share K.
fn matmul(weights: &Tensor, activations: &Tensor, y: &Tensor, narrowing: Narrowing) -> Result<Node> {
    let (own, all) = (&weights.view.shape, &y.view.shape);
    if !(all[0].is_multiple_of(own[0]) && all[1].is_multiple_of(own[1])) {
        return Err("the weights cannot be shared among the activations".to_owned());
    }
    let split = |tensor: &Tensor| tensor.viewed(tensor.view.split(1, own[1]).split(0, own[0]));
    let shared = weights.view.clone().with_axis(2, (all[1] / own[1], 0)).with_axis(1, (all[0] / own[0], 0));
    let operation = Operation::Gemm { narrowing, epilogue: GemmEpilogue::default(), is_grouped: false };
    Ok(Node { operation, inputs: vec![split(activations), weights.viewed(shared)], output: split(y) })
}

/// The last `rank` axes of a tensor whose others have a length of 1.
fn last_axes(tensor: &Tensor, rank: usize) -> Tensor {
    let View { offset, shape, strides } = &tensor.view;
    tensor.viewed(View { offset: *offset, shape: shape[4 - rank..].into(), strides: strides[4 - rank..].into() })
}

/// A token has one row of activations for all its experts, or one for each.
fn experts(weights: &Tensor, activations: &Tensor, ids: &Tensor, y: &Tensor, narrowing: Narrowing) -> Result<Node> {
    let (a, ids) = (last_axes(activations, 3), last_axes(ids, 2));
    let shape = [&ids.view.shape[..], &a.view.shape[2..]].concat();
    let a = a.viewed(a.view.broadcast(&shape).ok_or("only some of a token's experts share their activations")?);
    let inputs = vec![a, last_axes(weights, 3), ids];
    Ok(Node { operation: Operation::Experts { narrowing }, inputs, output: last_axes(y, 3) })
}

/// A GEMV with a row of ones, whose epilogue can take the next node.
fn sum_rows(x: &Tensor, y: &Tensor, graph: &mut Graph) -> Result<Node> {
    let (ones, length) = (graph.constant(vec![1.0; x.view.shape[3]]), x.view.shape[3]);
    matmul(&ones.viewed(View::dense(&[1, 1, 1, length])), x, y, Narrowing::Never)
}

fn argsort(x: Tensor, output: Tensor, descends: bool) -> Result<Node> {
    if x.view.shape[3] > MAX_SORTED {
        return Err(format!("its rows are longer than {MAX_SORTED}"));
    }
    let order = if descends { Order::Descending } else { Order::Ascending };
    Ok(Node { operation: Operation::Sort(order), inputs: vec![x], output })
}

/// Rows of a table, as `Operation::Rows` takes them: the table's axis first, and the indices' in its place.
fn as_table(table: &Tensor, indices: usize) -> Tensor {
    let mut view = table.view.clone();
    let rows = (std::mem::replace(&mut view.shape[2], indices), std::mem::take(&mut view.strides[2]));
    table.viewed(view.with_axis(0, rows))
}

/// A tensor of three axes, with each element repeated along a row.
fn for_each_row(tensor: &Tensor, length: usize) -> Tensor {
    tensor.viewed(last_axes(tensor, 3).view.with_last_axis((length, 0)))
}

fn gather(mut table: Tensor, indices: &Tensor, mut y: Tensor) -> Result<Node> {
    // A gather changes no bit.
    if table.dtype == Dtype::I32 {
        (table.dtype, y.dtype) = (Dtype::F32, Dtype::F32);
    }
    let inputs =
        vec![(Role::X, as_table(&table, y.view.shape[2])), (Role::Indices, for_each_row(indices, y.view.shape[3]))];
    Ok(Node::rows(Steps { indexing: Some(Indexing::Gather), ..Steps::default() }, inputs, y))
}

fn scatter(rows: &Tensor, indices: &Tensor, table: &Tensor) -> Result<Node> {
    let indices = for_each_row(indices, rows.view.shape[3]);
    let repetition = Repetition::new(&rows.view, &indices.view)?;
    let inputs = vec![(Role::X, repetition.split(rows)), (Role::Indices, repetition.split(&indices))];
    let steps = Steps { indexing: Some(Indexing::Scatter), ..Steps::default() };
    Ok(Node::rows(steps, inputs, repetition.split(&as_table(table, rows.view.shape[2]))))
}

fn normalization(normalization: Normalization, inputs: Vec<(Role, Tensor)>, output: Tensor, parameter: f32) -> Node {
    let (steps, (roles, inputs)) =
        (Steps { normalization: Some(normalization), ..Steps::default() }, inputs.into_iter().unzip());
    Node { operation: Operation::Rows { steps, roles, parameter, magnitude: 1.0 }, inputs, output }
}

/// A mask may have more rows than there are queries.
fn trimmed(mut mask: Tensor, queries: usize) -> Tensor {
    mask.view.shape[2] = mask.view.shape[2].min(queries);
    mask
}

fn softmax(x: &Tensor, mask: Option<Tensor>, y: &Tensor, scale: f32) -> Result<Node> {
    let mask = mask.map(|mask| trimmed(mask, x.view.shape[2]));
    let repetition = Repetition::new(&x.view, &mask.as_ref().unwrap_or(x).view)?;
    let inputs =
        [(Role::X, repetition.split(x))].into_iter().chain(mask.map(|mask| (Role::Mask, repetition.split(&mask))));
    Ok(normalization(Normalization::Softmax, inputs.collect(), repetition.split(y), scale))
}

/// The axes are the batch, the tokens and the heads. YaRN scales only the lower frequencies, with a ramp in between,
/// and makes up for that with the magnitude. The parameters are in the order of `gt_rope` in `shim/engine.h`.
fn rope(
    x: Tensor,
    positions: &Tensor,
    factors: Option<Tensor>,
    output: Tensor,
    parameters: [f32; 8],
    graph: &mut Graph,
) -> Node {
    let [rotated, is_interleaved, base, scale, magnitude, extrapolation, first, last] = parameters;
    let (pairs, ratio) = (rotated as usize / 2, f64::from(base.powf(-2.0 / rotated)));
    let frequency = |pair: usize| {
        let unscaled = extrapolation * (1.0 - ((pair as f32 - first) / (last - first).max(0.001)).clamp(0.0, 1.0));
        let unscaled = if extrapolation == 0.0 { 0.0 } else { unscaled };
        ratio.powi(pair as i32) as f32 * (scale * (1.0 - unscaled) + unscaled)
    };
    let magnitude = if extrapolation == 0.0 { magnitude } else { magnitude * (1.0 - 0.1 * scale.ln()) };

    let strides = [0, positions.view.strides[3], 0, 0].into();
    let positions = positions.viewed(View { offset: positions.view.offset, shape: x.view.shape.clone(), strides });
    let mut inputs = vec![x, positions, graph.constant((0..pairs).map(frequency).collect())];
    inputs.extend(factors.map(|it| it.viewed(it.view.leading(0).with_last_axis((pairs, it.view.strides[3])))));
    let roles = [Role::X, Role::Positions, Role::Frequencies, Role::Factors][..inputs.len()].to_vec();
    let steps = Steps {
        rope: Some(Rope { rotated: rotated as usize, is_interleaved: is_interleaved != 0.0 }),
        ..Steps::default()
    };
    Node { operation: Operation::Rows { steps, roles, parameter: 0.0, magnitude }, inputs, output }
}

/// ggml's result has its heads and its queries the other way round.
fn attention([q, k, v]: [Tensor; 3], mask: Option<Tensor>, y: &Tensor, scale: f32) -> Result<Node> {
    let (shape, keys) = (q.view.shape.clone(), k.view.shape[2]);
    let broadcast = |tensor: Tensor, shape: [usize; 4]| {
        tensor.view.broadcast(&shape).map(|view| tensor.viewed(view)).ok_or("it repeats an operand along an axis")
    };
    let of_each_entry = |tensor: Tensor| {
        let own = tensor.view.shape.clone();
        broadcast(tensor, [shape[0], own[1], own[2], own[3]])
    };
    let mask = mask.map(|mask| broadcast(trimmed(mask, shape[2]), [shape[0], shape[1], shape[2], keys])).transpose()?;
    let inputs = [q, of_each_entry(k)?, of_each_entry(v)?].into_iter().chain(mask).collect();
    let output = y.viewed(y.view.permuted(&[0, 2, 1, 3]).map_err(|error| error.to_string())?);
    Ok(Node { operation: Operation::Attention { scale }, inputs, output })
}
