//! Every operator and function: how it is written, what it computes, and its derivatives.
//!
//! In the texts here, the arguments are `a`, `b` and `c`.

use once_cell::race::OnceBox;

use super::graph::Node;
use crate::types::Expr;

/// A function that OpenCL C has.
#[derive(Debug)]
pub struct Primitive {
    host: fn(f64, f64, f64) -> f64,
    /// In C, with placeholders for the arguments and for the numbers 0 and 1. Languages differ in what a comparison
    /// gives, so one occurs only in a code of the form `c ? a : b`.
    pub code: &'static str,
    /// The error that OpenCL permits, in units in the last place.
    pub ulps: f64,
}

impl Primitive {
    pub fn apply(&self, [a, b, c]: [f64; 3]) -> f64 {
        (self.host)(a, b, c)
    }
}

enum Meaning {
    Primitive(Primitive),
    /// An expression in other functions.
    Defined(&'static str),
}

struct Entry {
    name: &'static str,
    meaning: Meaning,
    /// For each argument, the differential of the result when that argument's is `d`. Where the result does not depend
    /// on the argument, these select 0, since `0*d` could be NaN.
    differentials: &'static [&'static str],
}

/// The texts of an [`Entry`], parsed.
struct Parsed {
    definition: Option<Expr>,
    differentials: Vec<Expr>,
}

const fn native(code: &'static str, ulps: f64, host: fn(f64, f64, f64) -> f64) -> Meaning {
    Meaning::Primitive(Primitive { host, code, ulps })
}

macro_rules! functions {
    ($($variant:ident $name:literal = $meaning:expr, $differentials:expr;)+) => {
        /// An operator or a named function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function { $($variant),+ }

        pub const ALL: &[Function] = &[$(Function::$variant),+];
        static ENTRIES: &[Entry] = &[$(Entry { name: $name, meaning: $meaning, differentials: &$differentials }),+];
    };
}

use Meaning::Defined;

// No activation may meet 0 × ∞ or ∞ / ∞ at a finite input, however large, and no derivative of one at any input. Where
// a function levels off, 1 - tanh² would be all rounding error, so it is written as 4 · sigmoid(2a) · sigmoid(-2a).
functions! {
    Add "+" = native("{a} + {b}", 0.5, |a, b, _| a + b), ["d", "d"];
    Subtract "-" = native("{a} - {b}", 0.5, |a, b, _| a - b), ["d", "-d"];
    Multiply "*" = native("{a} * {b}", 0.5, |a, b, _| a * b), ["d*b", "a*d"];
    Divide "/" = native("{a} / {b}", 2.5, |a, b, _| a / b), ["d/b", "-(d*(a/b)/b)"];
    Negate "-" = native("-{a}", 0.0, |a, _, _| -a), ["-d"];

    Less "<" = native("{a} < {b} ? {1} : {0}", 0.0, |a, b, _| f64::from(a < b)), ["0", "0"];
    AtMost "<=" = native("{a} <= {b} ? {1} : {0}", 0.0, |a, b, _| f64::from(a <= b)), ["0", "0"];
    Equal "==" = native("{a} == {b} ? {1} : {0}", 0.0, |a, b, _| f64::from(a == b)), ["0", "0"];
    Greater ">" = Defined("b<a"), ["0", "0"];
    AtLeast ">=" = Defined("b<=a"), ["0", "0"];
    Unequal "!=" = Defined("a==b ? 0 : 1"), ["0", "0"];
    Not "!" = Defined("a==0"), ["0"];
    And "&&" = Defined("a ? b!=0 : 0"), ["0", "0"];
    Or "||" = Defined("a ? 1 : b!=0"), ["0", "0"];
    Select "select" = native("{a} == {0} ? {c} : {b}", 0.0, |a, b, c| if a == 0.0 { c } else { b }),
        ["0", "a ? d : 0", "a ? 0 : d"];

    // OpenCL's own `fmin` and `fmax` drop a NaN. At a tie, each side has half of the derivative.
    Min "min" = native("{a} < {b} || {a} != {a} ? {a} : {b}", 0.0, |a, b, _| if a < b || a.is_nan() { a } else { b }),
        ["a>b ? 0 : a==b ? 0.5*d : d", "a<b ? 0 : a==b ? 0.5*d : d"];
    Max "max" = native("{a} > {b} || {a} != {a} ? {a} : {b}", 0.0, |a, b, _| if a > b || a.is_nan() { a } else { b }),
        ["a<b ? 0 : a==b ? 0.5*d : d", "a>b ? 0 : a==b ? 0.5*d : d"];
    Clamp "clamp" = Defined("min(max(a, b), c)"),
        ["a>=b && a<=c ? d : 0", "a<b && b<=c ? d : 0", "a>c || b>c ? d : 0"];
    Abs "abs" = native("fabs({a})", 0.0, |a, _, _| a.abs()), ["d*sign(a)"];
    Sign "sign" = Defined("a>0 ? 1 : a<0 ? -1 : a"), ["0"];
    Floor "floor" = native("floor({a})", 0.0, |a, _, _| a.floor()), ["0"];
    Ceil "ceil" = native("ceil({a})", 0.0, |a, _, _| a.ceil()), ["0"];
    Round "round" = native("rint({a})", 0.0, |a, _, _| a.round_ties_even()), ["0"];

    Sqrt "sqrt" = native("sqrt({a})", 3.0, |a, _, _| a.sqrt()), ["0.5*d/sqrt(a)"];
    Rsqrt "rsqrt" = native("rsqrt({a})", 2.0, |a, _, _| a.sqrt().recip()), ["-0.5*d*rsqrt(a)/a"];
    Pow "pow" = native("pow({a}, {b})", 16.0, |a, b, _| a.powf(b)),
        ["b==0 ? 0 : d*b*pow(a, b-1)", "a==0 && b>=0 ? 0 : d*pow(a, b)*log(a)"];
    Exp "exp" = native("exp({a})", 3.0, |a, _, _| a.exp()), ["d*exp(a)"];
    Expm1 "expm1" = native("expm1({a})", 3.0, |a, _, _| a.exp_m1()), ["d*exp(a)"];
    Log "log" = native("log({a})", 3.0, |a, _, _| a.ln()), ["d/a"];
    Log1p "log1p" = native("log1p({a})", 2.0, |a, _, _| a.ln_1p()), ["d/(1+a)"];
    Sin "sin" = native("sin({a})", 4.0, |a, _, _| a.sin()), ["d*cos(a)"];
    Cos "cos" = native("cos({a})", 4.0, |a, _, _| a.cos()), ["-(d*sin(a))"];
    Tanh "tanh" = native("tanh({a})", 5.0, |a, _, _| a.tanh()), ["d*(4*sigmoid(2*a)*sigmoid(-2*a))"];
    Erf "erf" = native("erf({a})", 16.0, |a, _, _| libm::erf(a)), ["d*(1.1283791670955126*exp(-(a*a)))"];

    Relu "relu" = native("{a} < {0} ? {0} : {a}", 0.0, |a, _, _| if a < 0.0 { 0.0 } else { a }),
        ["a<=0 ? 0 : d"];
    LeakyRelu "leaky_relu" = Defined("a>0 ? a : a*b"), ["a>0 ? d : d*b", "a>0 ? 0 : d*a"];
    Elu "elu" = Defined("a>0 ? a : b*expm1(a)"), ["a>0 ? d : d*b*exp(a)", "a>0 ? 0 : d*expm1(a)"];
    Sigmoid "sigmoid" = Defined("1/(1+exp(-a))"), ["d*(sigmoid(a)*sigmoid(-a))"];
    Silu "silu" = Defined("a*sigmoid(a)"), ["t = clamp(a, -1000, 1000); d*(sigmoid(t)*(1+t*sigmoid(-t)))"];
    Softplus "softplus" = Defined("relu(a)+log1p(exp(-abs(a)))"), ["d*sigmoid(a)"];
    Mish "mish" = Defined("a*tanh(softplus(a))"),
        ["t = clamp(a, -1000, 1000); s = softplus(t); d*(tanh(s)+t*sigmoid(t)*(4*sigmoid(2*s)*sigmoid(-2*s)))"];
    HardSigmoid "hardsigmoid" = Defined("clamp(a+3, 0, 6)/6"), ["abs(a)>=3 ? 0 : d/6"];
    HardSwish "hardswish" = Defined("a>=3 ? a : a*hardsigmoid(a)"), ["a<=-3 ? 0 : a>=3 ? d : d*(a/3+0.5)"];
    Gelu "gelu" = Defined("a*(0.5+0.5*erf(0.7071067811865476*a))"),
        ["t = clamp(a, -40, 40); d*(0.5+0.5*erf(0.7071067811865476*t)+t*(0.3989422804014327*exp(-0.5*t*t)))"];
    // (1 + tanh u) / 2 is sigmoid(2u). Beyond ±30 the derivative is 0 or 1 to the last bit.
    GeluTanh "gelu_tanh" = Defined("a*sigmoid(a*(1.5957691216057308+0.07135481627260025*a*a))"),
        ["t = clamp(a, -30, 30); u = t*(1.5957691216057308+0.07135481627260025*t*t);
          d*(sigmoid(u)*(1+sigmoid(-u)*t*(1.5957691216057308+0.21406444881780073*t*t)))"];
}

/// How tightly an operator binds its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Prefix,
    Atom,
}

impl Function {
    pub fn name(self) -> &'static str {
        ENTRIES[self as usize].name
    }

    pub fn arity(self) -> usize {
        ENTRIES[self as usize].differentials.len()
    }

    pub fn precedence(self) -> Precedence {
        match self {
            Self::Or => Precedence::Or,
            Self::And => Precedence::And,
            Self::Less | Self::AtMost | Self::Equal | Self::Greater | Self::AtLeast | Self::Unequal => {
                Precedence::Comparison
            }
            Self::Add | Self::Subtract => Precedence::Sum,
            Self::Multiply | Self::Divide => Precedence::Product,
            Self::Negate | Self::Not => Precedence::Prefix,
            _ => Precedence::Atom,
        }
    }

    /// Whether it multiplies an argument's differential, and does not just pass it on or drop it.
    pub fn scales_differentials(self) -> bool {
        !matches!(self, Self::Select | Self::Min | Self::Max | Self::Clamp | Self::Relu | Self::HardSigmoid)
    }

    /// Only for a function with no [`definition`](Self::definition).
    pub fn primitive(self) -> &'static Primitive {
        match &ENTRIES[self as usize].meaning {
            Meaning::Primitive(primitive) => primitive,
            Defined(_) => unreachable!("{self:?} should have been expanded"),
        }
    }

    pub fn definition(self) -> Option<&'static [Node]> {
        self.parsed().definition.as_ref().map(Expr::nodes)
    }

    /// The differential of the result when that of one argument is `d`.
    pub fn differential(self, argument: usize) -> &'static [Node] {
        self.parsed().differentials[argument].nodes()
    }

    fn parsed(self) -> &'static Parsed {
        static PARSED: [OnceBox<Parsed>; ALL.len()] = [const { OnceBox::new() }; ALL.len()];
        PARSED[self as usize].get_or_init(|| {
            let Entry { meaning, differentials, .. } = &ENTRIES[self as usize];
            let parse = |text: &&str| text.parse().expect("the tests parse the whole table");
            let definition = if let Defined(text) = meaning { Some(parse(text)) } else { None };
            Box::new(Parsed { definition, differentials: differentials.iter().map(parse).collect() })
        })
    }
}

/// The argument index of `a`, `b` or `c` in these texts. The index of `d` is 3.
pub fn parameter(name: &str) -> usize {
    usize::from(name.as_bytes()[0] - b'a')
}
