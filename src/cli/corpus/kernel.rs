//! A definition as two kernels: one computes it, and one its gradients. Each has a work-item for each free place.

use serde::Serialize;

use super::definition::{AXES, Access, Definition, Fold, Tensor, axis};
use crate::types::Expr;
use crate::types::expr::{Steps, Syntax};

const GROUP_SIZE: usize = 64;

/// What OpenCL C and CUDA spell differently.
pub struct Dialect {
    kernel: &'static str,
    global: &'static str,
    item: &'static str,
    /// What ends the name of a function of floats.
    suffix: &'static str,
    atomic_add: &'static str,
    atomic_add_definition: &'static str,
}

pub const OPENCL: Dialect = Dialect {
    kernel: "__kernel void",
    global: "__global ",
    item: "get_global_id(0)",
    suffix: "",
    atomic_add: "atomic_add_float",
    atomic_add_definition: include_str!("../../../kernels/common/atomic_add.h"),
};

pub const CUDA: Dialect = Dialect {
    kernel: "extern \"C\" __global__ void",
    global: "",
    item: "blockIdx.x * blockDim.x + threadIdx.x",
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
    /// What a table's entries must be less than.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    /// All of it is written.
    Output,
    /// An output that must start as zeros.
    Zeroed,
}

impl Dialect {
    pub fn forward(&self, definition: &Definition) -> Kernel {
        let Definition { target, folded, scatters, tensors, .. } = definition;
        let mut text = Writer::new(self, definition);
        let value = match definition.fold {
            None => text.term(),
            Some(Fold::Max | Fold::Min) => text.find_best(false),
            Some(fold) => {
                text.line("float total = 0.0f;");
                text.looped(|text| {
                    let term = text.term();
                    text.line(&format!("total += {term};"));
                });
                if fold == Fold::Mean {
                    format!("total / {}.0f", definition.places(folded))
                } else {
                    "total".to_owned()
                }
            }
        };
        text.store("", target, &value, *scatters);
        text.finish(
            "forward",
            vec![buffer(definition, "", &tensors[0], if *scatters { Role::Zeroed } else { Role::Output })],
        )
    }

    /// Each read sends its share of `dy` back to where it came from.
    pub fn gradient(&self, definition: &Definition) -> Kernel {
        let Definition { target, body, reads, folded, tensors, .. } = definition;
        let is_alone = |read: &Access| reads.iter().filter(|other| other.tensor == read.tensor).count() == 1;
        let owns = |read: &Access| is_alone(read) && definition.is_one_to_one(read);
        let slopes: Vec<Expr> = reads.iter().map(|read| body.derivative(&read.variable)).collect();
        let send_back = |text: &mut Writer<'_>| {
            for (read, slope) in reads.iter().zip(text.compute(&slopes)) {
                match &*slope {
                    "0.0f" if !owns(read) => {}
                    "0.0f" => text.store("d", read, &slope, false),
                    "1.0f" => text.store("d", read, "g", !owns(read)),
                    _ => text.store("d", read, &format!("g * {slope}"), !owns(read)),
                }
            }
        };
        let (mut text, selects) =
            (Writer::new(self, definition), matches!(definition.fold, Some(Fold::Max | Fold::Min)));
        let terms = (definition.fold == Some(Fold::Mean)).then(|| format!(" / {}.0f", definition.places(folded)));
        let given = text.load("d", target);
        text.line(&format!("const float g = {given}{};", terms.unwrap_or_default()));
        if selects {
            text.find_best(true);
            folded.iter().for_each(|&axis| text.line(&format!("const int {0} = best_{0};", AXES[axis])));
            send_back(&mut text);
        } else {
            text.looped(send_back);
        }
        let gradients =
            tensors.iter().enumerate().skip(1).filter(|(_, tensor)| !tensor.is_table).map(|(at, tensor)| {
                let is_filled = !selects && reads.iter().any(|read| read.tensor == at && owns(read));
                buffer(definition, "d", tensor, if is_filled { Role::Output } else { Role::Zeroed })
            });
        text.finish(
            "gradient",
            [buffer(definition, "d", &tensors[0], Role::Input)].into_iter().chain(gradients).collect(),
        )
    }
}

fn buffer(definition: &Definition, prefix: &str, Tensor { name, shape, is_table }: &Tensor, role: Role) -> Buffer {
    let (dtype, below) = if *is_table { ("i32", definition.lengths.last().copied()) } else { ("f32", None) };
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
}

impl<'a> Writer<'a> {
    /// It starts with the work-item's place along each free axis.
    fn new(dialect: &'a Dialect, definition: &'a Definition) -> Self {
        let (mut text, free) = (Self { dialect, definition, statements: String::new(), depth: 1 }, &definition.free);
        text.line(&format!("const int item = {};", dialect.item));
        text.line(&format!("if (item >= {}) return;", definition.places(free)));
        for (at, &axis) in free.iter().enumerate() {
            let divided = (at + 1 < free.len()).then(|| format!(" / {}", definition.places(&free[at + 1..])));
            let wrapped = (at > 0).then(|| format!(" % {}", definition.lengths[axis]));
            let place = divided.unwrap_or_default() + &wrapped.unwrap_or_default();
            text.line(&format!("const int {} = item{place};", AXES[axis]));
        }
        text
    }

    fn line(&mut self, text: &str) {
        self.statements += &format!("{}{text}\n", "    ".repeat(self.depth));
    }

    /// Writes `inner` within a loop over each folded axis.
    fn looped(&mut self, inner: impl FnOnce(&mut Self)) {
        let Definition { folded, lengths, .. } = self.definition;
        for &axis in folded {
            self.line(&format!("for (int {0} = 0; {0} < {1}; {0}++) {{", AXES[axis], lengths[axis]));
            self.depth += 1;
        }
        inner(self);
        for _ in folded {
            self.depth -= 1;
            self.line("}");
        }
    }

    /// Writes the reads and the steps of some expressions, and returns their values.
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

    /// The same for the definition's body.
    fn term(&mut self) -> String {
        self.compute(std::slice::from_ref(&self.definition.body)).remove(0)
    }

    /// Writes the search for the first greatest or least term, and returns the name of its value.
    fn find_best(&mut self, keeps_place: bool) -> String {
        let Definition { folded, fold, .. } = self.definition;
        let (start, beats) = if *fold == Some(Fold::Max) { ("-", ">") } else { ("", "<") };
        let places = || folded.iter().filter(|_| keeps_place).map(|&axis| AXES[axis]);
        self.line(&format!("float best = {start}{:e}f;", f32::MAX));
        places().for_each(|axis| self.line(&format!("int best_{axis} = 0;")));
        self.looped(|text| {
            let term = text.term();
            let kept: String = places().map(|axis| format!(" best_{axis} = {axis};")).collect();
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

    fn store(&mut self, prefix: &str, access: &Access, value: &str, adds: bool) {
        let (element, guard) = self.element(prefix, access);
        let store = match adds {
            true => format!("{}(&{element}, {value});", self.dialect.atomic_add),
            false => format!("{element} = {value};"),
        };
        self.line(&if guard.is_empty() { store } else { format!("if ({guard}) {store}") });
    }

    /// An element, and the condition that it exists. That is empty if it always does.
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
            let [least, greatest] = if index.table.is_some() { [0, 0] } else { index.reach(&self.definition.lengths) };
            guards.extend((least < 0).then(|| format!("{text} >= 0")));
            guards.extend((greatest >= length as i64).then(|| format!("{text} < {length}")));
        }
        (format!("{prefix}{name}[{}]", terms.join(" + ")), guards.join(" && "))
    }

    /// The kernel takes the definition's inputs, and then `others`.
    fn finish(self, entry: &'static str, others: Vec<Buffer>) -> Kernel {
        let Self { dialect, definition, statements, .. } = self;
        let inputs = definition.tensors[1..].iter().map(|tensor| buffer(definition, "", tensor, Role::Input));
        let buffers: Vec<Buffer> = inputs.chain(others).collect();
        let parameters = buffers.iter().map(|Buffer { name, role, below, .. }| {
            let (constant, element) =
                (if *role == Role::Input { "const " } else { "" }, below.map_or("float", |_| "int"));
            format!("\n    {}{constant}{element}* {name}", dialect.global)
        });
        let parameters = Vec::from_iter(parameters).join(",");
        let helper = if statements.contains(dialect.atomic_add) { dialect.atomic_add_definition } else { "" };
        let (gap, title) = (if helper.is_empty() { "" } else { "\n" }, &definition.text);
        let source =
            format!("{helper}{gap}// {title}\n{} {entry}({parameters}\n) {{\n{statements}}}\n", dialect.kernel);
        Kernel {
            source,
            entry,
            groups: definition.places(&definition.free).div_ceil(GROUP_SIZE),
            group_size: GROUP_SIZE,
            buffers,
        }
    }
}
