//! Writes a definition's forward kernel and gradient kernel. Each has one work-item per point of the parallel axes.

use serde::Serialize;

use super::definition::{AXES, Access, Definition, Reduction, Tensor, axis};
use crate::types::Expr;
use crate::types::expr::{Steps, Syntax};

const GROUP_SIZE: usize = 64;

/// What OpenCL C and CUDA spell differently.
pub struct Dialect {
    kernel: &'static str,
    global: &'static str,
    global_id: &'static str,
    /// The suffix of a math function on `float`, as in `expf`.
    suffix: &'static str,
    atomic_add: &'static str,
    atomic_add_definition: &'static str,
}

pub const OPENCL: Dialect = Dialect {
    kernel: "__kernel void",
    global: "__global ",
    global_id: "get_global_id(0)",
    suffix: "",
    atomic_add: "atomic_add_float",
    atomic_add_definition: include_str!("../../../kernels/common/atomic_add.h"),
};

pub const CUDA: Dialect = Dialect {
    kernel: "extern \"C\" __global__ void",
    global: "",
    global_id: "blockIdx.x * blockDim.x + threadIdx.x",
    suffix: "f",
    atomic_add: "atomicAdd",
    atomic_add_definition: "",
};

/// A kernel's source, and all that is needed to launch it.
#[derive(Serialize)]
pub struct Kernel {
    #[serde(skip)]
    pub source: String,
    pub entry: &'static str,
    pub groups: usize,
    pub group_size: usize,
    /// Its arguments, in order.
    pub buffers: Vec<Buffer>,
}

#[derive(Serialize)]
pub struct Buffer {
    pub name: String,
    pub role: Role,
    pub dtype: &'static str,
    pub shape: Vec<usize>,
    /// The exclusive upper bound of an index tensor's values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    /// The kernel writes every element.
    Output,
    /// An output that must start as zeros.
    Zeroed,
}

impl Dialect {
    pub fn forward(&self, definition: &Definition) -> Kernel {
        let Definition { target, scatters, tensors, .. } = definition;
        let mut text = Writer::new(self, definition);
        let value = match definition.reduction {
            None => text.term(),
            Some(Reduction::Max | Reduction::Min) => text.find_best(false),
            Some(Reduction::Sum | Reduction::Mean) => {
                text.line("float total = 0.0f;");
                text.reduction_loop(|text| {
                    let term = text.term();
                    text.line(&format!("total += {term};"));
                });
                format!("total{}", mean_divisor(definition))
            }
        };
        text.store("", target, &value, *scatters);
        let role = if *scatters { Role::Zeroed } else { Role::Output };
        text.finish("forward", vec![buffer(definition, "", &tensors[0], role)])
    }

    /// Each read adds `dy` times its partial derivative to the gradient of the element that it loaded. The add is
    /// atomic, unless nothing else reaches that element.
    pub fn gradient(&self, definition: &Definition) -> Kernel {
        let Definition { target, body, reads, reduced, tensors, .. } = definition;
        let is_alone = |read: &Access| reads.iter().filter(|other| other.tensor == read.tensor).count() == 1;
        let is_exclusive = |read: &Access| is_alone(read) && definition.is_one_to_one(read);
        let derivatives: Vec<Expr> = reads.iter().map(|read| body.derivative(&read.variable)).collect();
        let backpropagate = |text: &mut Writer<'_>| {
            for (read, derivative) in reads.iter().zip(text.compute(&derivatives)) {
                match &*derivative {
                    "0.0f" if !is_exclusive(read) => {}
                    "0.0f" => text.store("d", read, &derivative, false),
                    "1.0f" => text.store("d", read, "g", !is_exclusive(read)),
                    _ => text.store("d", read, &format!("g * {derivative}"), !is_exclusive(read)),
                }
            }
        };
        let mut text = Writer::new(self, definition);
        let is_max_or_min = matches!(definition.reduction, Some(Reduction::Max | Reduction::Min));
        text.line(&format!("const float g = {}{};", text.load("d", target), mean_divisor(definition)));
        if is_max_or_min {
            text.find_best(true);
            reduced.iter().for_each(|&axis| text.line(&format!("const int {0} = best_{0};", AXES[axis])));
            backpropagate(&mut text);
        } else {
            text.reduction_loop(backpropagate);
        }
        let mut buffers = vec![buffer(definition, "d", &tensors[0], Role::Input)];
        for (at, tensor) in tensors.iter().enumerate().skip(1).filter(|(_, tensor)| !tensor.holds_indices) {
            let is_filled = !is_max_or_min && reads.iter().any(|read| read.tensor == at && is_exclusive(read));
            buffers.push(buffer(definition, "d", tensor, if is_filled { Role::Output } else { Role::Zeroed }));
        }
        text.finish("gradient", buffers)
    }
}

/// The division that turns a sum into a mean, such as ` / 8.0f`. Empty unless the reduction is a mean.
fn mean_divisor(definition: &Definition) -> String {
    let count = definition.points(&definition.reduced);
    if definition.reduction == Some(Reduction::Mean) { format!(" / {count}.0f") } else { String::new() }
}

fn buffer(definition: &Definition, prefix: &str, Tensor { name, shape, holds_indices }: &Tensor, role: Role) -> Buffer {
    let (dtype, below) = if *holds_indices { ("i32", definition.lengths.last().copied()) } else { ("f32", None) };
    Buffer { name: format!("{prefix}{name}"), role, dtype, shape: shape.clone(), below }
}

impl Syntax for Dialect {
    const INLINES_LEAVES: bool = true;

    fn number(&self, value: f64) -> String {
        match value as f32 {
            // NVRTC has no `INFINITY`.
            infinite if infinite.is_infinite() => format!("({:?}f / 0.0f)", infinite.signum()),
            negative if negative.is_sign_negative() => format!("({negative:?}f)"),
            positive => format!("{positive:?}f"),
        }
    }

    fn variable(&self, name: &str) -> String {
        if axis(name).is_some() { format!("(float){name}") } else { name.to_owned() }
    }

    fn choice(&self, condition: &str, then: &str, otherwise: &str) -> String {
        format!("{condition} ? {then} : {otherwise}")
    }
}

/// The statements of one kernel.
struct Writer<'a> {
    dialect: &'a Dialect,
    definition: &'a Definition,
    statements: String,
    depth: usize,
    uses_atomics: bool,
}

impl<'a> Writer<'a> {
    /// Writes the prologue, which computes the work-item's coordinate along each parallel axis.
    fn new(dialect: &'a Dialect, definition: &'a Definition) -> Self {
        let mut text = Self { dialect, definition, statements: String::new(), depth: 1, uses_atomics: false };
        let parallel = &definition.parallel;
        text.line(&format!("const int item = {};", dialect.global_id));
        text.line(&format!("if (item >= {}) return;", definition.points(parallel)));
        for (at, &axis) in parallel.iter().enumerate() {
            let divided = (at + 1 < parallel.len()).then(|| format!(" / {}", definition.points(&parallel[at + 1..])));
            let wrapped = (at > 0).then(|| format!(" % {}", definition.lengths[axis]));
            let coordinate = divided.unwrap_or_default() + &wrapped.unwrap_or_default();
            text.line(&format!("const int {} = item{coordinate};", AXES[axis]));
        }
        text
    }

    fn line(&mut self, text: &str) {
        self.statements += &format!("{}{text}\n", "    ".repeat(self.depth));
    }

    /// Writes `inner` within a loop over each reduced axis.
    fn reduction_loop(&mut self, inner: impl FnOnce(&mut Self)) {
        let Definition { reduced, lengths, .. } = self.definition;
        for &axis in reduced {
            self.line(&format!("for (int {0} = 0; {0} < {1}; {0}++) {{", AXES[axis], lengths[axis]));
            self.depth += 1;
        }
        inner(self);
        for _ in reduced {
            self.depth -= 1;
            self.line("}");
        }
    }

    /// Writes the loads and the statements that compute these expressions, and returns the C text of each result.
    fn compute(&mut self, expressions: &[Expr]) -> Vec<String> {
        for read in &self.definition.reads {
            if expressions.iter().any(|expression| expression.variables().contains(&&*read.variable)) {
                self.line(&format!("const float {} = {};", read.variable, self.load("", read)));
            }
        }
        let Steps { steps, results } = Steps::new(expressions, self.dialect);
        for (name, value) in steps {
            let value = match value.split_once('(') {
                Some((function, rest)) if !function.is_empty() && function.chars().all(char::is_alphanumeric) => {
                    format!("{function}{}({rest}", self.dialect.suffix)
                }
                _ => value,
            };
            self.line(&format!("const float {name} = {value};"));
        }
        results
    }

    /// Writes the statements that compute the definition's body, and returns the C text of its value.
    fn term(&mut self) -> String {
        self.compute(std::slice::from_ref(&self.definition.body)).remove(0)
    }

    /// Writes a max or min reduction, and returns the name of its result. With `keeps_index` it is also an argmax or
    /// argmin, in which the first of equal terms wins.
    fn find_best(&mut self, keeps_index: bool) -> String {
        let Definition { reduced, reduction, .. } = self.definition;
        let (start, beats) = if *reduction == Some(Reduction::Max) { ("-", ">") } else { ("", "<") };
        let axes = || reduced.iter().filter(|_| keeps_index).map(|&axis| AXES[axis]);
        self.line(&format!("float best = {start}{:e}f;", f32::MAX));
        axes().for_each(|axis| self.line(&format!("int best_{axis} = 0;")));
        self.reduction_loop(|text| {
            let term = text.term();
            let kept: String = axes().map(|axis| format!(" best_{axis} = {axis};")).collect();
            text.line(&format!("if ({term} {beats} best) {{ best = {term};{kept} }}"));
        });
        "best".to_owned()
    }

    fn load(&self, prefix: &str, access: &Access) -> String {
        match self.element(prefix, access) {
            (element, guard) if guard.is_empty() => element,
            (element, guard) => format!("{guard} ? {element} : 0.0f"),
        }
    }

    fn store(&mut self, prefix: &str, access: &Access, value: &str, is_atomic: bool) {
        let (element, guard) = self.element(prefix, access);
        self.uses_atomics |= is_atomic;
        let store = match is_atomic {
            true => format!("{}(&{element}, {value});", self.dialect.atomic_add),
            false => format!("{element} = {value};"),
        };
        self.line(&if guard.is_empty() { store } else { format!("if ({guard}) {store}") });
    }

    /// The C text of an element, and its bounds check. The check is empty if the access is always in bounds.
    fn element(&self, prefix: &str, access: &Access) -> (String, String) {
        let Tensor { name, shape, .. } = &self.definition.tensors[access.tensor];
        let (mut terms, mut guards) = (Vec::new(), Vec::new());
        for (at, (index, &length)) in access.indices.iter().zip(shape).enumerate() {
            let (text, stride) = (&index.text, shape[at + 1..].iter().product::<usize>());
            terms.push(match stride {
                1 => text.clone(),
                _ if text.contains(['+', '-']) => format!("({text}) * {stride}"),
                _ => format!("{text} * {stride}"),
            });
            let [least, greatest] = if index.lookup.is_some() { [0, 0] } else { index.range(&self.definition.lengths) };
            guards.extend((least < 0).then(|| format!("{text} >= 0")));
            guards.extend((greatest >= length as i64).then(|| format!("{text} < {length}")));
        }
        (format!("{prefix}{name}[{}]", terms.join(" + ")), guards.join(" && "))
    }

    /// The kernel takes the definition's inputs, and then `others`.
    fn finish(self, entry: &'static str, others: Vec<Buffer>) -> Kernel {
        let Self { dialect, definition, statements, uses_atomics, .. } = self;
        let inputs = definition.tensors[1..].iter().map(|tensor| buffer(definition, "", tensor, Role::Input));
        let buffers: Vec<Buffer> = inputs.chain(others).collect();
        let parameters = buffers.iter().map(|Buffer { name, role, below, .. }| {
            let constant = if *role == Role::Input { "const " } else { "" };
            format!("\n    {}{constant}{}* {name}", dialect.global, below.map_or("float", |_| "int"))
        });
        let parameters = Vec::from_iter(parameters).join(",");
        let helper = if uses_atomics { dialect.atomic_add_definition } else { "" };
        let (gap, title) = (if helper.is_empty() { "" } else { "\n" }, &definition.text);
        let source =
            format!("{helper}{gap}// {title}\n{} {entry}({parameters}\n) {{\n{statements}}}\n", dialect.kernel);
        let groups = definition.points(&definition.parallel).div_ceil(GROUP_SIZE);
        Kernel { source, entry, groups, group_size: GROUP_SIZE, buffers }
    }
}
