//! One launch as a WGSL shader.
//!
//! WGSL has no macros and no pointers into buffers. So the plan's constants and the launch's arguments become
//! constants, each buffer argument `x` becomes the functions `read_x` and `write_x`, and `kernels/wgsl/` is written in
//! those terms.

use super::manifest::Arg;
use super::names;
use super::routine::SCRATCH;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::reduce::Reduction;
use crate::store::select::Candidate;
use crate::types::expr::{Steps, Syntax};
use crate::types::source::kernel_file;
use crate::types::{Dtype, Expr, Launch, Source};

/// The most work-groups along one axis of a dispatch.
const MAX_GROUPS: usize = 65_535;

/// Shaders count elements in an `i32`.
const MAX_ELEMENTS: usize = 1 << 30;

// The names of a kernel's arguments, in the order of its parameters in OpenCL. Those that end in `[]` make up arrays.
const IM2COL: &str = "pixels inner_k image_stride all_channels image_gap ";
const WINDOW: [&str; 6] = ["outputs", "taps", "length", "stride", "dilation", "padding"];
const GEMM: &str = "a a_offset a_stride_batch a_stride_m a_stride_k b b_offset b_stride_batch b_stride_k b_stride_n \
                       c c_offset c_stride_batch c_stride_m c_stride_n alpha beta m n k ";
const EPILOGUE: &str = "bias bias_offset bias_stride_batch bias_stride_m bias_stride_n \
                     residual residual_offset residual_stride_batch residual_stride_m residual_stride_n ";
const SPLIT_K: &str = "whole_tiles split_tiles splits split_size partials";
const DIRECT: &str = "x x_offset w w_offset bias bias_offset residual residual_offset y y_offset column_blocks \
                      row_blocks y_depth filter_blocks groups batch filters channels depth height width y_height \
                      y_width pad_front pad_top pad_left";
const STAGE: &str = "slots slot_length split_length sharing_shift tiles y y_offset count x x_offset ";
const AXIS: &str = "kept_lengths[] kept_strides[] reduced_lengths[] reduced_strides[] ";

/// The families whose kernels `kernels/wgsl/` has.
pub const FAMILIES: [&str; 4] = ["tiled", "direct", "packs", "tree"];

pub struct Shader {
    /// The name of its file and entry point.
    pub name: String,
    pub text: String,
    pub groups: [usize; 3],
    /// The buffers in the order of their bindings, and then the scalars, which are overrides.
    pub args: Vec<Arg>,
}

/// A name, and the text that declares it. A shader has only those that it uses.
type Declaration = (String, String);

impl Shader {
    pub fn new(op: &Op, Candidate { config, plan, .. }: &Candidate, launch: &Launch, args: &[Arg]) -> Result<Self> {
        if op.operands().iter().any(|operand| operand.end() > MAX_ELEMENTS) || plan.scratch_bytes > 4 * MAX_ELEMENTS {
            let cause = format!("in WGSL, a buffer holds at most {MAX_ELEMENTS} elements");
            return Err(Error::invalid("problem", &op.to_string(), cause));
        }
        if matches!(op, Op::Gemm(gemm) if gemm.groups().is_some()) {
            return Err(Error::invalid("problem", &op.to_string(), "WGSL has no grouped GEMM"));
        }
        let name = names::source(op, config.family().name, &format!("{config} {} {args:?}", launch.kernel));
        let (parameters, body) = kernel(op, &plan.source, launch.kernel);
        let named: Vec<(&str, &Arg)> = parameters.split_whitespace().zip(args).collect();

        let knobs =
            config.family().knobs.iter().zip(config.values()).map(|(knob, value)| (knob.name.to_uppercase(), *value));
        let group_size = ("GROUP_SIZE".to_owned(), launch.group_size as u32);
        let constants = plan.source.constants.iter().cloned().chain(knobs).chain([group_size]);
        let constants = constants.map(|(name, value)| (name.clone(), format!("const {name}: i32 = {value};\n")));
        let library = kernel_file("wgsl/math.wgsl").split("\n\n").filter_map(|text| {
            Some((text.split_once("fn ")?.1.split('(').next()?.to_owned(), format!("\n{}\n", text.trim_end())))
        });
        let (bindings, accessors, mut args) = bind(op, &named, &body);
        let declarations = used(constants.chain(values(&named)).chain(accessors).chain(library).collect(), &body);
        let scalars = named.iter().filter(|(_, arg)| matches!(arg, Arg::Scalar(_)));
        let entry = entry(&name, launch, args.len());
        args.extend(scalars.map(|(_, arg)| (*arg).clone()));

        let enable =
            if op.operands().iter().any(|operand| operand.dtype == Dtype::F16) { "enable f16;\n\n" } else { "" };
        let (title, number) = (super::title(op, config), op.dtype().accumulator());
        let text = format!("{title}\n{enable}alias Number = {number};\n\n{bindings}\n{declarations}\n{body}\n{entry}");
        Ok(Self { name, text, groups: grid(launch), args })
    }
}

/// The names of a kernel's arguments, and its text, which defines `run(group, thread)`.
fn kernel(op: &Op, source: &Source, kernel: &str) -> (String, String) {
    let activation = || {
        let formula = op.epilogue().cloned().unwrap_or_default().complete();
        function("activation(x: Number, bias: Number, residual: Number)", &formula, str::to_owned)
    };
    // A file of `kernels/wgsl/`, with one more constant for its conditions.
    let render = |file: &str, (name, holds): (&str, bool)| {
        let mut source = Source { parts: vec![kernel_file(file)], ..source.clone() };
        source.flag(name, holds);
        source.body()
    };
    match (op, kernel) {
        (Op::Map(map), _) => {
            let (inputs, rank) = (map.expression().variables(), map.views()[0].shape.len());
            let operand = |name: &&str| format!("{name} offsets[] {}", "strides[] ".repeat(rank));
            let operands: String = inputs.iter().chain(&["y"]).map(operand).collect();
            let read = |name: &str| format!("read_{name}(place({}, index))", name.trim_start_matches('x'));
            let body =
                [kernel_file("wgsl/map.wgsl"), &function("evaluate(index: i32)", map.expression(), read)].join("\n");
            (format!("count passes {}{operands}", "lengths[] ".repeat(rank)), body)
        }
        (Op::Reduce(reduce), _) => {
            let stage = render("wgsl/reduce.wgsl", ("LATER_STAGE", kernel != "reduce"));
            (format!("{STAGE}{}", AXIS.repeat(4)), [stage, combination(reduce.reduction(), op.dtype())].join("\n"))
        }
        (_, "convolve") => (DIRECT.to_owned(), [kernel_file("wgsl/direct.wgsl"), &activation()].join("\n")),
        _ => {
            let only_if = |name: &str, text| if source.constant(name) == 0 { "" } else { text };
            let axes = &["depth", "height", "width"][3 - source.constant("IMAGE_AXES") as usize..];
            let windows: String = axes.iter().flat_map(|axis| WINDOW.map(|size| format!("{axis}_{size} "))).collect();
            let parameters =
                [only_if("IMAGE_AXES", IM2COL), &windows, GEMM, only_if("FUSED_EPILOGUE", EPILOGUE), SPLIT_K].concat();
            let mut parts = vec![render("wgsl/gemm.wgsl", ("SPLIT_K_REDUCTION", kernel != "gemm"))];
            parts.extend((source.constant("FUSED_EPILOGUE") != 0).then(activation));
            parts.extend((kernel == "gemm").then(|| outer_product(source)));
            (parameters, parts.join("\n"))
        }
    }
}

/// The outer product for one value of k, unrolled.
fn outer_product(source: &Source) -> String {
    let [rows, columns] = ["THREAD_M", "THREAD_N"].map(|name| source.constant(name));
    let fragment =
        |input, at| format!("    let {input}_{at} = fragment_of_{input}(tile, thread, first, within, end, {at});\n");
    let row = |i| {
        let products = (0..columns).map(|j| format!("    acc[{}] += a_{i} * b_{j};\n", i * columns + j));
        fragment('a', i) + &products.collect::<String>()
    };
    let body: String = (0..columns).map(|j| fragment('b', j)).chain((0..rows).map(row)).collect();
    format!("fn add_outer_product(tile: Tile, thread: i32, first: i32, within: i32, end: i32) {{\n{body}}}\n")
}

/// Declares the arguments that are not buffers. A 64-bit one is cut to its low half, which for a divisor is its value.
fn values(named: &[(&str, &Arg)]) -> Vec<Declaration> {
    let integer = |arg: &Arg| match *arg {
        Arg::I32(value) => Some(value.to_string()),
        Arg::I64(value) => Some((value as i32).to_string()),
        _ => None,
    };
    let declare = |&(parameter, arg): &(&str, &Arg)| {
        let name = parameter.trim_end_matches("[]");
        let text = match arg {
            Arg::Scalar(_) => format!("override {name}: f32 = {};\n", u8::from(name == "alpha")),
            Arg::F32(value) => format!("const {name}: f32 = {value:?};\n"),
            _ if name == parameter => format!("const {name}: i32 = {};\n", integer(arg)?),
            _ => {
                let all = named.iter().filter(|(other, _)| *other == parameter).filter_map(|(_, arg)| integer(arg));
                let all: Vec<String> = all.collect();
                format!("const {name} = array<i32, {}>({});\n", all.len(), all.join(", "))
            }
        };
        Some((name.to_owned(), text))
    };
    named.iter().filter_map(declare).collect()
}

/// The bindings of the buffers that `body` reads or writes, the functions that do so, and those buffers in order.
/// WebGPU refuses a buffer that is bound twice if it is written.
fn bind(op: &Op, named: &[(&str, &Arg)], body: &str) -> (String, Vec<Declaration>, Vec<Arg>) {
    let does = |verb: &str, name: &str| mentions(body, &format!("{verb}_{name}"));
    let (mut bindings, mut accessors, mut buffers) = (String::new(), Vec::new(), Vec::<Arg>::new());
    for &(name, arg) in named.iter().filter(|(name, _)| does("read", name) || does("write", name)) {
        let Arg::Buffer(buffer) = arg else { continue };
        let operand = op.operands().into_iter().find(|operand| operand.name.eq_ignore_ascii_case(buffer));
        let element = operand.filter(|_| buffer != SCRATCH).map_or(op.dtype().accumulator(), |operand| operand.dtype);
        let binding = buffers.iter().position(|bound| bound == arg).unwrap_or(buffers.len());
        if binding == buffers.len() {
            let is_written = named.iter().any(|(name, other)| *other == arg && does("write", name));
            let access = if is_written { "read_write" } else { "read" };
            bindings +=
                &format!("@group(0) @binding({binding}) var<storage, {access}> buffer_{binding}: array<{element}>;\n");
            buffers.push(arg.clone());
        }
        let read = format!("fn read_{name}(at: i32) -> Number {{ return Number(buffer_{binding}[at]); }}\n");
        let write = format!("fn write_{name}(at: i32, value: Number) {{ buffer_{binding}[at] = {element}(value); }}\n");
        accessors.extend([(format!("read_{name}"), read), (format!("write_{name}"), write)]);
    }
    (bindings, accessors, buffers)
}

/// The declarations that `body` needs, in order. Of two with one name, the first counts.
fn used(mut declarations: Vec<Declaration>, body: &str) -> String {
    let mut seen = std::collections::HashSet::new();
    declarations.retain(|(name, _)| seen.insert(name.clone()));
    // A declaration uses only those before it.
    let need = |later: String, (name, text): &Declaration| {
        if mentions(body, name) || mentions(&later, name) { format!("{text}{later}") } else { later }
    };
    declarations.iter().rev().fold(String::new(), need)
}

fn mentions(text: &str, name: &str) -> bool {
    let code = text.lines().filter_map(|line| line.split("//").next());
    code.flat_map(|line| line.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_'))
        .any(|word| word == name)
}

fn grid(launch: &Launch) -> [usize; 3] {
    let rows = launch.groups.div_ceil(MAX_GROUPS);
    [launch.groups.div_ceil(rows), rows, 1]
}

/// The entry point. It touches every buffer, so that a bind group layout which is inferred from it has them all.
fn entry(name: &str, launch: &Launch, buffers: usize) -> String {
    let touches: String = (0..buffers).map(|binding| format!("    _ = arrayLength(&buffer_{binding});\n")).collect();
    let (Launch { groups, group_size, .. }, across) = (launch, grid(launch)[0]);
    format!(
        "@compute @workgroup_size({group_size})\n\
         fn {name}(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {{\n\
         {touches}    let group = i32(id.y) * {across} + i32(id.x);\n    \
         if group < {groups} {{ run(group, i32(thread)); }}\n}}\n"
    )
}

/// The functions `neutral` and `combine`.
fn combination(reduction: Reduction, dtype: Dtype) -> String {
    let neutral = match reduction.identity(dtype).0 {
        value if dtype.is_integer() => format!("Number({value})"),
        value => Wgsl(str::to_owned).number(value),
    };
    let combined = match reduction {
        Reduction::Product => "a * b",
        Reduction::Max if dtype.is_integer() => "max(a, b)",
        Reduction::Min if dtype.is_integer() => "min(a, b)",
        Reduction::Max => "select(b, a, a > b || is_nan(a))",
        Reduction::Min => "select(b, a, a < b || is_nan(a))",
        _ => "a + b",
    };
    format!(
        "fn neutral() -> Number {{ return {neutral}; }}\n\
         fn combine(a: Number, b: Number) -> Number {{ return {combined}; }}\n"
    )
}

fn function(signature: &str, expression: &Expr, variable: impl Fn(&str) -> String) -> String {
    let Steps { steps, results } = Steps::new(std::slice::from_ref(expression), &Wgsl(variable));
    let statements: String = steps.iter().map(|(name, value)| format!("    let {name} = {value};\n")).collect();
    format!("fn {signature} -> Number {{\n{statements}    return {};\n}}\n", results[0])
}

/// WGSL's syntax for expressions, with the function that spells variables.
struct Wgsl<F>(F);

impl<F: Fn(&str) -> String> Syntax for Wgsl<F> {
    /// A constant may not be infinite, nor may what is computed from constants alone. A call hides them from that rule.
    fn number(&self, value: f64) -> String {
        match value as f32 {
            single if single.is_finite() => format!("opaque({single:?})"),
            single => format!("from_bits({:#x}u)", single.to_bits()),
        }
    }

    fn variable(&self, name: &str) -> String {
        self.0(name)
    }

    fn choice(&self, condition: &str, then: &str, otherwise: &str) -> String {
        format!("select({otherwise}, {then}, {condition})")
    }
}
