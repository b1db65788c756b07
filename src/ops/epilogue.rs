//! The epilogue of a GEMM or a convolution: its inputs and its activation. The host side of `kernels/gemm/epilogue.h`
//! and `kernels/common/activation.h`.

use std::fmt;

use num_complex::Complex64;

use super::Answer;
use super::problem::require;
use super::program::define_type;
use super::text::parse_dtype;
use crate::error::Error;
use crate::types::source::constants;
use crate::types::{Description, Dtype, Expr, GemmTypes, Layout, Source, View};

/// The variable that holds alpha · A · B + beta · C.
pub const RESULT: &str = "x";

/// What an epilogue input is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Bias,
    Residual,
    /// For an 8-bit GEMM, the factor of each row of A, and of each column of B.
    ScaleA,
    ScaleB,
    /// For a GEMM of `i8`, what is subtracted from each row of A, and from each column of B.
    ZeroPointA,
    ZeroPointB,
}

impl Role {
    /// In the order of a call's operands.
    pub const ALL: [Self; 6] =
        [Self::Bias, Self::Residual, Self::ScaleA, Self::ScaleB, Self::ZeroPointA, Self::ZeroPointB];

    /// Those that an expression can name, and that any GEMM or convolution can have.
    pub const VARIABLES: [Self; 2] = [Self::Bias, Self::Residual];

    /// Its name in a problem's text, and in an expression.
    pub fn name(self) -> &'static str {
        ["bias", "residual", "scale_a", "scale_b", "zero_point_a", "zero_point_b"][self as usize]
    }

    /// The axis of C along which a scale or a zero point may vary.
    pub fn axis(self) -> Option<usize> {
        (!Self::VARIABLES.contains(&self)).then_some(self as usize % 2)
    }

    /// Its role when A and B change places.
    pub fn swapped(self) -> Self {
        Self::ALL[self as usize ^ usize::from(self.axis().is_some())]
    }

    pub fn is_zero_point(self) -> bool {
        matches!(self, Self::ZeroPointA | Self::ZeroPointB)
    }

    /// Its type where a problem's text names none.
    fn usual_dtype(self, types: GemmTypes) -> Dtype {
        match self {
            Self::Bias | Self::Residual if types.a.is_8_bit() => types.c,
            Self::Bias | Self::Residual => types.a,
            Self::ScaleA | Self::ScaleB => Dtype::F32,
            Self::ZeroPointA | Self::ZeroPointB => Dtype::I8,
        }
    }

    /// Whether a GEMM of these types can have an input of this role and `dtype`.
    fn check(self, dtype: Dtype, types: GemmTypes) -> Result<(), String> {
        let (name, usual, GemmTypes { a, c, .. }) = (self.name(), self.usual_dtype(types), types);
        let wide = if a.is_8_bit() { Dtype::F32 } else { types.accumulator };
        match self.axis() {
            _ if self.is_zero_point() && a != Dtype::I8 => Err(format!("{name} is for inputs of i8, not {a}")),
            Some(_) if !a.is_8_bit() => Err(format!("{name} is for 8-bit inputs, not {a}")),
            _ if c.is_integer() && !self.is_zero_point() => {
                Err(format!("{name} needs a C of f32, f16 or bf16, not {c}"))
            }
            Some(_) => require(dtype == usual, || format!("{name} is of {dtype}, but must be of {usual}")),
            None => require([usual, wide].contains(&dtype), || {
                format!(
                    "the {name} is of {dtype}, and the {} of {usual}",
                    if a.is_8_bit() { "results" } else { "inputs" }
                )
            }),
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    /// Broadcasts an input of this role to the result's `shape`, as NumPy would.
    pub fn broadcast(self, view: &View, shape: &[usize]) -> Result<View, Error> {
        let refusal = || format!("the {} has shape {:?}, which does not fill {shape:?}", self.name(), view.shape);
        view.broadcast(shape).ok_or_else(|| Error::Shape(refusal()))
    }
}

/// A tensor that the epilogue reads, indexed as the output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EpilogueInput {
    pub role: Role,
    pub dtype: Dtype,
    /// Whether it varies along m, and along n. Otherwise it is broadcast.
    pub varies: [bool; 2],
}

/// How a GEMM's text spells [`EpilogueInput::varies`].
const AXES: [(&str, [bool; 2]); 4] = [("1", [false; 2]), ("m", [true, false]), ("n", [false, true]), ("mn", [true; 2])];

impl EpilogueInput {
    /// The input that has this layout once it is broadcast to the output.
    pub fn of(role: Role, dtype: Dtype, layout: &Layout) -> Self {
        Self { role, dtype, varies: [0, 1].map(|axis| layout.shape[axis] > 1 && layout.strides[axis] != 0) }
    }

    /// The input's shape before broadcasting, for an output of this shape.
    pub fn shape(&self, output: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| if self.varies[axis] { output[axis] } else { 1 })
    }
}

/// What is done to each result before it is stored. The default does nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epilogue {
    /// In the order of [`Role::ALL`].
    pub inputs: Vec<EpilogueInput>,
    /// The activation. An input that it does not name is added to its `x`.
    pub expression: Option<Expr>,
}

impl Epilogue {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.expression.is_none()
    }

    pub fn input(&self, role: Role) -> Option<EpilogueInput> {
        self.inputs.iter().copied().find(|input| input.role == role)
    }

    /// The operand index of the bias and of the residual, and the index of the operand after all inputs.
    pub fn positions(&self) -> ([Option<usize>; 2], usize) {
        (Role::VARIABLES.map(|role| self.position(role)), 2 + self.inputs.len())
    }

    /// An input's operand index. A call's first two operands are A and B, or x and w.
    pub fn position(&self, role: Role) -> Option<usize> {
        self.inputs.iter().position(|input| input.role == role).map(|index| 2 + index)
    }

    /// The roles that its kernel has parameters for, given or not.
    pub(super) fn parameters(&self) -> &'static [Role] {
        let needed = self.inputs.last().map_or(0, |input| input.role as usize + 1).max((!self.is_empty()).into());
        &Role::ALL[..needed.next_multiple_of(2)]
    }

    /// The epilogue of the transposed GEMM.
    pub(super) fn swapped(&self) -> Self {
        let mut swapped = self.with_axes(|[down, across]| [across, down]);
        swapped.inputs.iter_mut().for_each(|input| input.role = input.role.swapped());
        swapped.inputs.sort_by_key(|input| input.role as usize);
        swapped
    }

    /// A copy with `change` applied to the axes along which each input varies.
    pub(super) fn with_axes(&self, change: impl Fn([bool; 2]) -> [bool; 2]) -> Self {
        let inputs = self.inputs.iter().map(|input| EpilogueInput { varies: change(input.varies), ..*input });
        Self { inputs: inputs.collect(), expression: self.expression.clone() }
    }

    /// Refuses a variable that has no value, and inputs that do not suit a problem of these types.
    pub fn check(&self, types: GemmTypes) -> Result<(), String> {
        let GemmTypes { a, c, .. } = types;
        require(self.is_empty() || !a.is_complex(), || {
            format!("a bias, a residual and an expression cannot be of {a}")
        })?;
        require(self.expression.is_none() || !c.is_integer(), || {
            format!("an expression needs a C of f32, f16 or bf16, not {c}")
        })?;
        for &EpilogueInput { role, dtype, varies } in &self.inputs {
            role.check(dtype, types)?;
            let other = role.axis().map(|axis| 1 - axis).filter(|&other| varies[other]);
            other.map_or(Ok(()), |other| Err(format!("{} cannot vary with {}", role.name(), ["m", "n"][other])))?;
        }
        for name in self.expression.iter().flat_map(Expr::variables).filter(|name| *name != RESULT) {
            let role = Role::named(name).filter(|role| Role::VARIABLES.contains(role));
            let role = role.ok_or_else(|| format!("the expression names {name}, which is not x, bias or residual"))?;
            require(self.input(role).is_some(), || format!("the expression names {name}, and there is none"))?;
        }
        Ok(())
    }

    /// The whole epilogue as one expression, with the additions of the inputs that the activation does not name.
    pub fn complete(&self) -> Expr {
        let given = self.expression.clone().unwrap_or_else(|| Expr::variable(RESULT));
        let present = Role::VARIABLES.into_iter().filter(|role| self.input(*role).is_some());
        let added = present.map(Role::name).filter(|name| !given.variables().contains(name));
        given.substitute(RESULT, &added.fold(Expr::variable(RESULT), |sum, name| sum.plus(name)))
    }

    /// Defines the macros that its kernel code needs. An input that is not given stands in with a type that is at hand.
    pub(super) fn define(&self, source: &mut Source, types: GemmTypes, device: &Description) {
        const TYPES: [&str; 6] =
            ["BIAS_TYPE", "RESIDUAL_TYPE", "SCALE_A_TYPE", "SCALE_B_TYPE", "ZERO_POINT_A_TYPE", "ZERO_POINT_B_TYPE"];
        let roles = if self.is_empty() { &Role::VARIABLES } else { self.parameters() };
        source.flag("SCALING", roles.contains(&Role::ScaleA));
        source.flag("ZERO_POINTS", roles.contains(&Role::ZeroPointA));
        for (&role, name) in roles.iter().zip(TYPES) {
            let absent = if types.c.is_integer() && !role.is_zero_point() { types.c } else { role.usual_dtype(types) };
            let prefix = name.trim_end_matches("TYPE");
            let input = self.input(role);
            let [down, across] = input.map_or([false; 2], |input| input.varies).map(u32::from);
            let flags = [("GIVEN", input.is_some().into()), ("DOWN", down), ("ACROSS", across)];
            source.constants.extend(constants(prefix, flags));
            define_type(source, name, input.map_or(absent, |input| input.dtype), device);
        }
        // The variables have been checked, and are named as the kernel's are.
        source.definitions.push(("EXPRESSION(T)", self.complete().render(str::to_owned)));
    }

    /// A power of two that scales a sum of `k` small integers to about 1, so that no saturation hides an error.
    pub(super) fn test_scale(&self, k: usize) -> f64 {
        let halvings = if self.expression.is_some() { (k.max(1).ilog2() / 2 + 2).min(10) } else { 0 };
        0.5_f64.powi(halvings as i32)
    }

    /// The host reference: a function from a result, the bias and the residual to what is stored, before rounding.
    pub(super) fn reference(&self, accumulator: Dtype) -> impl Fn(Answer, [f64; 2]) -> Answer {
        let (expression, is_empty) = (self.complete(), self.is_empty());
        move |result, inputs| {
            if is_empty {
                return result;
            }
            let variable = |name: &str| match Role::named(name) {
                Some(role) => (inputs[role as usize], 0.0),
                None => (result.value.re, result.tolerance),
            };
            let (value, tolerance) = expression.evaluate_within(variable, accumulator.unit_roundoff());
            Answer { value: Complex64::from(value), tolerance }
        }
    }

    /// Splits a problem's text into its other fields, and a function that makes its epilogue from the problem's types.
    ///
    /// An input is written `bias=n`, or just `bias` where each role's axes are `fixed`. `:f32` follows for a type of
    /// its own. The expression comes last, since it may hold spaces.
    pub(super) fn split_off(
        text: &str,
        fixed: Option<[[bool; 2]; 2]>,
    ) -> Result<(String, impl FnOnce(GemmTypes) -> Self), String> {
        let (fields, expression) = text.split_once(" expr=").map_or((text, None), |(head, tail)| (head, Some(tail)));
        let expression = expression.map(str::parse).transpose().map_err(|error: Error| error.to_string())?;
        let (mut rest, mut given) = (Vec::new(), [None::<(Role, _, Option<Dtype>)>; Role::ALL.len()]);
        for field in fields.split_whitespace() {
            let (input, dtype) = field.split_once(':').map_or((field, None), |(input, dtype)| (input, Some(dtype)));
            let (name, axes) = input.split_once('=').unwrap_or((input, ""));
            let role = Role::named(&name.to_lowercase()).filter(|role| fixed.is_none() || role.axis().is_none());
            let Some(role) = role else {
                rest.push(field);
                continue;
            };
            let varies = match (fixed, AXES.iter().find(|(text, _)| text.eq_ignore_ascii_case(axes))) {
                (Some(fixed), _) if axes.is_empty() => fixed[role as usize],
                (Some(_), _) => return Err(format!("{name} takes no value")),
                (None, Some((_, varies))) => *varies,
                (None, None) => {
                    return Err(format!("{name} is {axes:?}, but must say what it varies with: m, n, mn or 1"));
                }
            };
            given[role as usize] = Some((role, varies, dtype.map(parse_dtype).transpose()?));
        }
        Ok((rest.join(" "), move |types| {
            let inputs = given.into_iter().flatten();
            let inputs = inputs.map(|(role, varies, own)| EpilogueInput {
                role,
                varies,
                dtype: own.unwrap_or(role.usual_dtype(types)),
            });
            Self { inputs: inputs.collect(), expression }
        }))
    }

    /// Writes what [`split_off`](Self::split_off) reads, for a problem of these types.
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, types: GemmTypes, with_axes: bool) -> fmt::Result {
        for EpilogueInput { role, dtype, varies } in &self.inputs {
            write!(f, " {}", role.name())?;
            if let Some((axes, _)) = AXES.iter().find(|(_, own)| with_axes && own == varies) {
                write!(f, "={axes}")?;
            }
            if *dtype != role.usual_dtype(types) {
                write!(f, ":{dtype}")?;
            }
        }
        self.expression.iter().try_for_each(|expression| write!(f, " expr={expression}"))
    }
}
