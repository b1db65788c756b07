//! Draws definitions at random.
//!
//! Each category has patterns. In a pattern, `@` is a random formula over the reads that follow the `|`, and always
//! uses the first of them. `#` is a random number, and `{a;b}` is a random choice.
//! Every formula is finite, with finite derivatives, for all inputs.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::definition::{Definition, Point};
use crate::error::Result;
use crate::os::digest::digest;

/// The size of the Bloom filter, with one hash, of the definitions so far. It is cleared when an eighth of it is set.
const FILTER_BITS: usize = 1 << 23;

struct Category {
    name: &'static str,
    /// Lists of grammar rules for a formula. In a rule, `@` is a subformula, `$` a random read, and `$0` its first
    /// read again. The outermost rule of a formula comes from the first list.
    rules: &'static [&'static [&'static str]],
    depth: u32,
    /// The least and the greatest length of each axis.
    lengths: [[usize; 2]; 5],
    patterns: &'static [&'static str],
}

const ARITHMETIC: &[&str] = &["(@ + @)", "(@ - @)", "(@ * @)", "(# * @)", "(@ {+;-} #)", "(@ / (# + $ * $0))"];
const FUNCTIONS: &[&str] = &[
    "{sin;cos;tanh;erf}(@)",
    "{sigmoid;silu;softplus;gelu;gelu_tanh;mish}(@)",
    "{exp;expm1}(-abs(@))",
    "{sqrt;rsqrt;log;log1p}(# + abs(@))",
    "pow(# + abs($), tanh(@))",
    "(exp($) * @)",
];
const BRANCHES: &[&str] = &[
    "($ {<;>;<=;>=} {0;#;-#} ? @ : @)",
    "($ * $ {<;>} # ? @ : @)",
    "(abs($) < # {and;or} $ > {0;#;-#} ? @ : @)",
    "{min;max}(@, # * $ {+;-} #)",
    "clamp(@, -#, #)",
    "{relu;abs;hardswish}(@)",
    "{leaky_relu;elu}(@, #)",
];

const POINTWISE: &[&str] = &[
    "y[i] = @ | a[i] b[i] c[i]",
    "y[i] = @ | x[i]",
    "y[i,j] = @ | a[i,j] b[i,j]",
    "y[i,j] = @ | x[i,j] row[j] column[i]",
];
const LONG: [[usize; 2]; 5] = [[24, 160], [2, 12], [2, 6], [2, 4], [4, 40]];
const GRID: [[usize; 2]; 5] = [[6, 24], [6, 20], [3, 3], [3, 3], [4, 40]];
const SHORT: [[usize; 2]; 5] = [[8, 48], [2, 4], [2, 4], [2, 4], [4, 4]];

const CATEGORIES: [Category; 9] = [
    Category { name: "arithmetic", rules: &[ARITHMETIC], depth: 3, lengths: LONG, patterns: POINTWISE },
    Category { name: "math_functions", rules: &[FUNCTIONS, ARITHMETIC], depth: 3, lengths: LONG, patterns: POINTWISE },
    Category {
        name: "control_flow",
        rules: &[BRANCHES, ARITHMETIC],
        depth: 2,
        lengths: LONG,
        patterns: &[
            "y[i] = @ | a[i] b[i] c[i]",
            "y[i,j] = @ | x[i,j] limit[j]",
            "y[i,j] = j {<;<=;==;>} i ? @ : @ | a[i,j] b[i,j]",
            "y[i] = sum j: m[i,j] {<;>} {0;#} ? @ : 0 | x[j] m[i,j]",
        ],
    },
    Category {
        name: "small_vectors",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: SHORT,
        patterns: &[
            "y[i] = sum k: a[i,k] * @ | b[i,k] w[k]",
            "y[i] = sum k: d = a[i,k] - @; d * d | b[i,k] centre[k]",
            "y[i,k] = a[i,k] + t[i] * (@ - a[i,k]) | b[i,k] c[k]",
            "y[i] = sqrt(# + v[i,0] * v[i,0] + v[i,1] * v[i,1] + v[i,2] * v[i,2]) * @ | s[i] t[i]",
            "y[i,k] = @ * rsqrt(# + v[i,0] * v[i,0] + v[i,1] * v[i,1]) | v[i,k] s[i]",
            "y[i] = (a[i,0] * b[i,1] - a[i,1] * b[i,0]) * @ | s[i] a[i,0] b[i,1]",
            "y[i,k] = @ - 2 * u[i,k] * (v[i,0] * u[i,0] + v[i,1] * u[i,1]) | v[i,k] s[i]",
        ],
    },
    Category {
        name: "small_matrices",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: SHORT,
        patterns: &[
            "y[i,j] = sum k: m[{i,j,k;i,k,j;j,k}] * @ | v[i,k] s[i]",
            "y[i,j,k] = sum l: a[{i,j,l;i,l,j}] * @ | b[i,l,k] s[i]",
            "y[i,j,k] = u[i,j] * v[i,k] + @ | m[i,j,k] s[i]",
            "y[i] = sum j: @ | m[i,j,j] w[j]",
            "y[i] = sum j,k: u[i,j] * @ * v[i,k] | m[i,j,k] w[j,k]",
            "y[i] = (m[i,0,0] * m[i,1,1] - m[i,0,1] * m[i,1,0]) * @ | s[i] m[i,0,0] m[i,1,1]",
            "y[i,j,k] = a[i,k,j] + (j == k ? @ : 0) | s[i] d[i,j]",
        ],
    },
    Category {
        name: "reductions",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 2,
        lengths: [[4, 32], [8, 24], [2, 3], [2, 2], [4, 4]],
        patterns: &[
            "y[i] = {sum;mean;max;min} j: x[{i,j;j,i}] + @ | w[j] z[i,j]",
            "y[i] = {sum;mean} j: @ | x[i,j] w[j] s[i]",
            "y[i,k] = {sum;mean;max;min} j: x[i,j,k] * @ | w[j] s[k]",
            "y[i] = {sum;mean;max;min} j,k: x[i,j,k] - @ | w[j,k] s[i]",
            "y[0] += @ | a[i,j] b[i,j]",
        ],
    },
    Category {
        name: "stencils",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: GRID,
        patterns: &[
            "y[i] = sum k: m[{k;i,k}] * @ | x[i+k-1] s[i]",
            "y[i] = @ + # * (x[i+1] - x[i-1]) | x[i-2] x[i] x[i+2]",
            "y[i,j] = # * (u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1]) - @ | u[i,j] f[i,j]",
            "y[i,j] = sum k,l: w[k,l] * x[i+k-1,j+l-1] + @ | s[j] t[i]",
            "y[i,j] = {mean;sum} k,l: @ | x[2*i+k-1,2*j+l-1] w[k,l]",
            "y[i,j] = sum k: w[k] * @ | x[i,j+2*k-2] x[i+k-1,j]",
            "y[i,j] = {max;min} k: x[i,j+k-1] + @ | w[k] z[i,k]",
        ],
    },
    Category {
        name: "atomics",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 2,
        lengths: LONG,
        patterns: &[
            "y[p[i]] += @ | x[i] w[i]",
            "y[p[i],j] += @ | x[i,j] w[i]",
            "y[p[i]] += w[i] * @ | x[q[i]] x[p[i]]",
            "y[p[i],q[i]] += @ | x[i] w[i]",
            "y[p[i]] += sum j: @ | x[i,j] w[j]",
            "y[i+k-1] += @ | x[i] w[k]",
        ],
    },
    Category {
        name: "transforms",
        rules: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: GRID,
        patterns: &[
            "y[i,j] = x[j,i] {+;*} @ | s[j] t[i] z[j,i]",
            "y[i,j,k] = x[{k,i,j;j,k,i;i,k,j;k,j,i;j,i,k}] {+;*} @ | s[k] t[j]",
            "y[i] = x[p[i]] {+;*} @ | s[i] z[q[i]]",
            "y[i,j] = table[p[i],j] {+;*} @ | position[i,j] s[j]",
            "y[i,j] = x[{i,p[j];p[i],q[j];p[j],i}] {+;*} @ | s[i] t[j]",
            "y[i,k] = x[3*i+k] {+;*} @ | s[k] t[i]",
            "y[i,j] = x[{2*i,j;i,2*j+1;3*j,i}] {+;*} @ | s[j] z[j,i]",
        ],
    },
];

/// An endless series of definitions that cycles through the categories. No two of a million in a row differ only in
/// their constants.
pub struct Generator {
    rng: Xoshiro256PlusPlus,
    drawn: usize,
    /// A bit for each formula's hash. Two formulas that share one cost only another draw.
    seen: Vec<u64>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Xoshiro256PlusPlus::seed_from_u64(seed), drawn: 0, seen: vec![0; FILTER_BITS / 64] }
    }

    /// The next definition, and its category.
    pub fn draw(&mut self) -> Result<(&'static str, Definition)> {
        let category = &CATEGORIES[self.drawn % CATEGORIES.len()];
        self.drawn += 1;
        if self.drawn.is_multiple_of(FILTER_BITS / 8) {
            self.seen.fill(0);
        }
        // The short formulas run out, so each miss allows a longer one.
        let mut depth = category.depth;
        let text = loop {
            let (pattern, reads) = self.pick(category.patterns).split_once(" | ").unwrap_or_default();
            let reads: Vec<&str> = reads.split(' ').collect();
            let text =
                self.fill(pattern, &mut |this| this.rule(category.rules[0], category.rules, &reads, depth, true));
            let text = strip_parentheses(&text);
            if self.is_new(&text) {
                break text;
            }
            depth += u32::from(self.rng.random_ratio(1, 2));
        };
        let lengths: Point = category.lengths.map(|[least, most]| self.rng.random_range(least..=most));
        Ok((category.name, Definition::parse(&text, lengths)?))
    }

    /// A random subformula. If `leads`, its leftmost leaf is `reads[0]`.
    fn formula(&mut self, rules: &[&[&'static str]], reads: &[&str], depth: u32, leads: bool) -> String {
        if depth == 0 || self.rng.random_ratio(1, 6) {
            return if leads { reads[0] } else { self.pick(reads) }.to_owned();
        }
        let list = self.pick(rules);
        self.rule(list, rules, reads, depth, leads)
    }

    /// A formula whose outermost rule is one of `list`.
    fn rule(&mut self, list: &[&str], rules: &[&[&'static str]], reads: &[&str], depth: u32, leads: bool) -> String {
        let (rule, first) = (self.pick(list), self.pick(reads));
        let mut rule = rule.replace("$0", first).replacen('$', first, 1);
        while rule.contains('$') {
            rule = rule.replacen('$', self.pick(reads), 1);
        }
        let mut last = String::new();
        self.fill(&rule, &mut |this| {
            // Two equal operands are redrawn: `x - x` is trivial, and its residue depends on how a device rounds.
            let mut draws =
                (0..).map(|miss| this.formula(rules, reads, depth - 1 + miss / 4, leads && last.is_empty()));
            last = draws.find(|part| *part != last).unwrap_or_default();
            last.clone()
        })
    }

    /// Expands each `@`, `#` and `{a;b}` of a pattern.
    fn fill(&mut self, pattern: &str, formula: &mut dyn FnMut(&mut Self) -> String) -> String {
        let Some(at) = pattern.find(['@', '#', '{']) else { return pattern.to_owned() };
        let (filling, rest) = match (&pattern[at..=at], &pattern[at + 1..]) {
            ("@", rest) => (formula(self), rest),
            ("#", rest) => (self.number(), rest),
            (_, rest) => {
                let (choices, rest) = rest.split_once('}').unwrap_or_default();
                let choice = self.pick(&Vec::from_iter(choices.split(';')));
                (self.fill(choice, formula), rest)
            }
        };
        format!("{}{filling}{}", &pattern[..at], self.fill(rest, formula))
    }

    /// A constant from 0.25 to 1.5, in the form `d.dd`.
    fn number(&mut self) -> String {
        format!("{:.2}", f64::from(self.rng.random_range(25..=150)) / 100.0)
    }

    fn pick<T: Copy + Default>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).copied().unwrap_or_default()
    }

    fn is_new(&mut self, text: &str) -> bool {
        let skeleton = text.split('.').map(|piece| piece.trim_matches(|c: char| c.is_ascii_digit()));
        let bit = usize::from_str_radix(&digest(skeleton)[..7], 16).unwrap_or(0) % FILTER_BITS;
        let (word, mask) = (&mut self.seen[bit / 64], 1 << (bit % 64));
        let is_new = *word & mask == 0;
        *word |= mask;
        is_new
    }
}

/// Drops the parentheses around a whole body or a whole argument.
fn strip_parentheses(text: &str) -> String {
    let (mut kept, mut open) = (Vec::from_iter(text.chars().map(Some)), Vec::new());
    for (at, c) in text.char_indices() {
        if c == '(' {
            open.push(at);
        } else if let Some(start) = (c == ')').then(|| open.pop()).flatten() {
            let starts_a_whole =
                ["(", ", ", "] = ", "+= ", "j: ", "k: ", "l: "].iter().any(|lead| text[..start].ends_with(lead));
            if starts_a_whole && text[at + 1..].chars().next().is_none_or(|next| "),".contains(next)) {
                (kept[start], kept[at]) = (None, None);
            }
        }
    }
    kept.into_iter().flatten().collect()
}
