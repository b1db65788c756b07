use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::function::{ALL, Function, Precedence};
use crate::types::Expr;

const SINGLE: f64 = f32::EPSILON as f64 / 2.0;

/// Each with its published value at -1. The last three saturate.
const ACTIVATIONS: [(&str, f64); 12] = [
    ("relu(x)", 0.0),
    ("leaky_relu(x,0.5)", -0.5),
    ("elu(x,1)", -0.632120559),
    ("silu(x)", -0.268941421),
    ("softplus(x)", 0.313261688),
    ("mish(x)", -0.303401461),
    ("hardswish(x)", -0.333333333),
    ("gelu(x)", -0.158655254),
    ("gelu_tanh(x)", -0.158808009),
    ("sigmoid(x)", 0.268941421),
    ("hardsigmoid(x)", 0.333333333),
    ("tanh(x)", -0.761594156),
];

fn parse(text: &str) -> Expr {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

fn at(expr: &Expr, [x, y, z]: [f64; 3]) -> f64 {
    expr.evaluate(&[("x", x), ("y", y), ("z", z)]).unwrap()
}

fn call(function: Function, arguments: &[String]) -> String {
    match (function.precedence(), arguments) {
        (Precedence::Atom, _) | (_, [_]) => format!("{}({})", function.name(), arguments.join(",")),
        _ => format!("({})", arguments.join(function.name())),
    }
}

fn random_text(rng: &mut SmallRng, depth: usize) -> String {
    if depth == 0 || rng.random_bool(0.15) {
        return ["x", "y", "z", "x", "y", "0", "1", "2", "-3", "0.1", "1e30"][rng.random_range(0..11_usize)].into();
    }
    let function = ALL[rng.random_range(0..ALL.len())];
    call(function, &(0..function.arity()).map(|_| random_text(rng, depth - 1)).collect::<Vec<_>>())
}

/// Evaluates as a device would whose every function is correctly rounded to `f32`.
fn in_single(expr: &Expr, values: [f64; 3]) -> f64 {
    let mut results: Vec<f64> = Vec::new();
    for node in expr.primitive_nodes() {
        let exact = match node {
            super::Node::Number(bits) => f64::from_bits(*bits),
            super::Node::Variable(name) => values[usize::from(name.as_bytes()[0] - b'x')],
            super::Node::Call(function, ids) => function.primitive().apply(ids.map(|at| results[at])),
        };
        results.push(f64::from(exact as f32));
    }
    results[results.len() - 1]
}

#[test]
fn operators_bind_as_usual() {
    for (text, value) in [
        ("1 + 2 * 3 - 8 / 4 / 2", 6.0),
        ("-x * -y - -z", 10.0),
        ("x < y and y < z or 0", 1.0),
        ("not x > y", 1.0),
        ("!x > y", 0.0),
        ("x > y ? 1 : y >= 3 ? 2 : 3", 2.0),
        ("x = x + 1; x = x * x; x + .5e1", 14.0),
        ("max(-inf, x != y) + round(2.5)", 3.0),
    ] {
        assert_eq!(at(&parse(text), [2.0, 3.0, 4.0]), value, "{text}");
    }
}

#[test]
fn activations_have_their_published_values() {
    for (text, value) in ACTIVATIONS {
        assert!((at(&parse(text), [-1.0; 3]) - value).abs() < 1e-9, "{text}");
    }
}

#[test]
fn activations_keep_nan_and_survive_huge_inputs() {
    for (index, (text, _)) in ACTIVATIONS.into_iter().enumerate() {
        let (expr, saturates) = (parse(text), index >= 9);
        assert!(at(&expr, [f64::NAN; 3]).is_nan(), "{text}");
        for x in [200.0, 1e30, f32::MAX.into()].map(|x: f64| f64::from(x as f32)) {
            assert_eq!(in_single(&expr, [x; 3]), if saturates { 1.0 } else { x }, "{text} at {x}");
            assert_eq!(in_single(&expr.derivative("x"), [x; 3]), f64::from(!saturates), "{text} at {x}");
            for expr in [&expr, &expr.derivative("x")] {
                assert!((in_single(expr, [-x; 3]) - at(expr, [-x; 3])).abs() < 1e-30, "{expr} at -{x}");
                assert!(at(expr, [f64::MAX; 3]).is_finite() && at(expr, [f64::MIN; 3]).is_finite(), "{expr}");
            }
        }
    }
    for text in ["min(x,1)", "min(1,x)", "max(x,1)", "max(1,x)", "clamp(x,0,1)", "sign(x)"] {
        assert!(at(&parse(text), [f64::NAN; 3]).is_nan(), "{text}");
    }
}

#[test]
fn the_text_is_canonical() {
    for (text, canonical) in [
        (" relu( (x) + 1.50 ) ", "relu(x+1.5)"),
        ("a - (b - c) - (d * e)", "a-(b-c)-d*e"),
        ("(a < b) == (not c) ? -(-2) : 1e-7", "select((a<b)==!c,2,1e-7)"),
        ("u = x + t0; unused = 3; u * sigmoid(x + t0)", "t1=x+t0;t1*sigmoid(t1)"),
    ] {
        assert_eq!(parse(text).to_string(), canonical);
    }
    assert_eq!(parse("b * a + b").variables(), ["b", "a"]);
    assert_eq!(parse("x * y").substitute("x", &parse("y - x")), parse("(y - x) * y"));
}

#[test]
fn derivatives_match_finite_differences() {
    let mut rng = SmallRng::seed_from_u64(0);
    for &function in ALL {
        let expr = parse(&call(function, &["(x*y)", "(y-x/4)", "z"].map(String::from)[..function.arity()]));
        let mut compared = 0;
        for _ in 0..100 {
            let point = [(); 3].map(|()| rng.random_range(-3.0..3.0));
            for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
                let moved = |by: f64| at(&expr, std::array::from_fn(|i| point[i] + by * f64::from(i == axis)));
                let (estimate, slope) = ((moved(1e-7) - moved(-1e-7)) / 2e-7, at(&expr.derivative(name), point));
                if estimate.is_finite() {
                    let allowed = 1e-5 * (1.0 + slope.abs() + moved(0.0).abs());
                    assert!((estimate - slope).abs() < allowed, "{expr} by {name} at {point:?}: {slope}, {estimate}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 60, "{expr}");
    }
}

#[test]
fn derivatives_are_simplified() {
    for (text, slope) in [("3*x+y", "3"), ("y", "0"), ("pow(x,2)", "2*x"), ("y-x*y", "-y"), ("x>0?x:0", "x>0")] {
        assert_eq!(parse(text).derivative("x"), parse(slope), "{text}");
    }
    assert_eq!(at(&parse("x > 0 ? sqrt(x) : x").derivative("x"), [-1.0; 3]), 1.0);
}

#[test]
fn errors_point_at_the_column() {
    for (text, cause) in [
        ("", "column 1, expected a number, a name or \"(\", but found the end"),
        ("relu(x", "column 7, expected \")\""),
        ("x + rleu(x)", "column 5, rleu is not a function"),
        ("1 + max(x)", "column 5, max takes 2 arguments, not 1"),
        ("x y", "column 3, expected an operator, but found \"y\""),
        ("0 < x < 1", "column 7, comparisons cannot be chained"),
        ("x\u{a0}+ é", "column 5, 'é' has no meaning"),
        ("2x", "column 1, \"2x\" is not a number"),
        ("x*1e999", "column 3, 1e999 is too large"),
        ("x**2", "column 2, a power must be written pow(a, b)"),
        ("t = 1", "column 6, expected \";\""),
    ] {
        let message = text.parse::<Expr>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(parse("x+q").evaluate(&[("x", 1.0)]).unwrap_err().to_string().contains("q is given no value"));
}

#[test]
fn nesting_ends_at_64() {
    for (open, close) in [("(", ")"), ("abs(", ")"), ("-", ""), ("not ", ""), ("x?", ":1")] {
        let nested = |depth: usize| format!("{}x{}", open.repeat(depth), close.repeat(depth)).parse::<Expr>();
        assert_eq!(parse(&nested(64).unwrap().to_string()), nested(64).unwrap());
        for depth in [65, 100_000] {
            assert!(nested(depth).unwrap_err().to_string().contains("nests more than 64 deep"), "{open}");
        }
    }
}

#[test]
fn long_and_deep_expressions_stay_small_and_parse_back() {
    let chain = parse(&format!("x{}", "+x".repeat(49_999)));
    assert_eq!((at(&chain, [1.0; 3]), chain.derivative("x")), (50_000.0, parse("50000")));
    assert!(chain.render(|_| "v".into()).ends_with("return e_49999;"));
    let repeated = |step: &str| (0..200).fold(parse("x"), |expr, _| parse(step).substitute("x", &expr));
    let fifth = (0..5).fold(parse("gelu(x)*sigmoid(x)"), |expr, _| expr.derivative("x"));
    for expr in [chain, repeated("x*x+x").derivative("x"), repeated("-(1-sin(x))"), fifth] {
        assert!(expr.to_string().len() < 100_000);
        assert_eq!(parse(&expr.to_string()), expr);
    }
}

#[test]
fn mutated_texts_are_refused_or_parse_back() {
    let mut rng = SmallRng::seed_from_u64(1);
    let alphabet: Vec<char> = "xyt0e.19 +-*/<>=!&|?:(),;_é\"\\\n".chars().collect();
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text: Vec<char> = parse(&random_text(&mut rng, 4)).to_string().chars().collect();
        for _ in 0..rng.random_range(0..3) {
            let start = rng.random_range(0..=text.len());
            let end = text.len().min(start + rng.random_range(0..2_usize));
            text.splice(start..end, rng.random_bool(0.7).then(|| alphabet[rng.random_range(0..alphabet.len())]));
        }
        match String::from_iter(text).parse::<Expr>() {
            Ok(expr) => {
                accepted += 1;
                assert!(!expr.to_string().contains(' ') && parse(&expr.to_string()) == expr, "{expr}");
            }
            Err(error) => assert!(error.to_string().contains("at column"), "{error}"),
        }
    }
    assert!((5_000..18_000).contains(&accepted), "{accepted}");
}

#[test]
fn rendering_holds_none_of_the_users_text() {
    let code = parse("secret * 0.1 + 2").render(|_| "x0".into());
    let expected = "const T e_0 = (T)(x0); const T e_1 = (T)((Real)0.1); const T e_2 = e_0 * e_1; \
        const T e_3 = (T)((Real)2.0f); const T e_4 = e_2 + e_3; return e_4;";
    assert_eq!(code, expected);
}

#[test]
fn bounds_hold_for_any_expression() {
    let mut rng = SmallRng::seed_from_u64(2);
    let mut tight = 0;
    for _ in 0..30_000 {
        let expr = parse(&random_text(&mut rng, 4));
        let values = [(); 3].map(|()| f64::from(rng.random_range(-12..=12)) / 4.0);
        let error = [0.0, 1e-6, 0.3][rng.random_range(0..3_usize)];
        let (value, bound) = expr.evaluate_within(|name| (at(&parse(name), values), error), SINGLE);
        let found = in_single(&expr, values.map(|value| value + error * rng.random_range(-1.0..1.0)));
        let is_same = found == value || (found.is_nan() && value.is_nan());
        assert!(is_same || bound == f64::INFINITY || (found - value).abs() <= bound, "{expr} at {values:?} ± {error}");
        tight += usize::from(bound <= 1e-3 * (1.0 + value.abs()));
    }
    assert!(tight > 18_000, "{tight}");
}

#[test]
fn bounds_are_zero_where_steps_are_exact() {
    let within = |text: &str, x: f64, error: f64| parse(text).evaluate_within(|_| (x, error), SINGLE);
    assert_eq!(within("relu(2*x+1) + (x>=3)", 3.0, 0.0), (8.0, 0.0));
    assert_eq!(within("relu(x)", -1.0, 0.5), (0.0, 0.0));
    assert_eq!(within("x>0", 0.1, 0.5), (1.0, 1.0));
    assert_eq!(within("1/x", 0.1, 0.5).1, f64::INFINITY);
    assert!(matches!(within("log(x)", -1.0, 0.5), (value, 0.0) if value.is_nan()));
    assert!(within("gelu(x)", 1.0, 0.0).1 < 1e-5 && within("sigmoid(x)", -200.0, 0.0).1 < 1e-37);
}
