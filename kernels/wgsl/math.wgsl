// The functions of an expression that WGSL lacks, names otherwise, or leaves undefined for some arguments. A shader
// gets only the paragraphs that it uses, and each uses only those above it.

fn opaque(a: f32) -> f32 { return a; }

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn is_nan(a: f32) -> bool { return (bitcast<u32>(a) & 0x7FFFFFFFu) > 0x7F800000u; }

fn fabs(a: f32) -> f32 { return abs(a); }

fn rint(a: f32) -> f32 { return round(a); }

fn rsqrt(a: f32) -> f32 { return inverseSqrt(a); }

// Near 0, by its series.
fn expm1(a: f32) -> f32 {
    if abs(a) > 0.5 { return exp(a) - 1.0; }
    var rest = 1.0;
    for (var term = 9; term > 1; term--) { rest = 1.0 + rest * a / f32(term); }
    return a * rest;
}

// Near 0 it is 2 atanh(s), by that series.
fn log1p(a: f32) -> f32 {
    if abs(a) > 0.5 { return log(1.0 + a); }
    let s = a / (2.0 + a);
    var rest = 0.0;
    for (var power = 17; power > 1; power -= 2) { rest = (rest + 1.0 / f32(power)) * s * s; }
    return a - s * (a - 2.0 * rest);
}

fn tanh(a: f32) -> f32 {
    let t = expm1(-2.0 * min(abs(a), 20.0));
    return select(sign(a) * -t / (t + 2.0), a, is_nan(a));
}

// Near 0 by its series, and elsewhere by formula 7.1.26 of Abramowitz and Stegun.
fn erf(a: f32) -> f32 {
    if abs(a) < 1.0 {
        var rest = 0.0;
        for (var n = 11; n > 0; n--) { rest = (rest + 1.0 / f32(2 * n + 1)) * -(a * a) / f32(n); }
        return 1.1283791671 * a * (1.0 + rest);
    }
    let size = min(abs(a), 5.0);
    let t = 1.0 / (1.0 + 0.3275911 * size);
    let sum = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return select(sign(a) * (1.0 - sum * exp(-size * size)), a, is_nan(a));
}

fn pow(a: f32, b: f32) -> f32 {
    if b == 0.0 || a == 1.0 { return 1.0; }
    if a < 0.0 && b != round(b) { return from_bits(0x7FC00000u); }
    let size = select(exp2(b * log2(abs(a))), select(from_bits(0x7F800000u), 0.0, b > 0.0), a == 0.0);
    return select(size, -size, a < 0.0 && fract(b / 2.0) != 0.0);
}
