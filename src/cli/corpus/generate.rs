//! Draws definitions at random.
//!
//! A category has patterns. In one, `@` is a random formula in the reads that follow the `|`, which always has
//! the first of them. `#` is a random number, and `{a;b}` is one of its choices.
//! Every formula is finite, with finite slopes, for all inputs.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::definition::{Definition, Point};
use crate::error::Result;
use crate::os::digest::digest;

/// The bits of the table that remembers what has been drawn. It is cleared when an eighth of them are set.
const MEMORY_BITS: usize = 1 << 23;

struct Category {
    name: &'static str,
    /// The ways to make a formula of smaller ones, which `@` stands for. `$` is a read, and `$0` the same again.
    /// The outermost comes from the first list.
    forms: &'static [&'static [&'static str]],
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

const ELEMENTWISE: &[&str] = &[
    "y[i] = @ | a[i] b[i] c[i]",
    "y[i] = @ | x[i]",
    "y[i,j] = @ | a[i,j] b[i,j]",
    "y[i,j] = @ | x[i,j] row[j] column[i]",
];
const LINES: [[usize; 2]; 5] = [[24, 160], [2, 12], [2, 6], [2, 4], [4, 40]];
const GRIDS: [[usize; 2]; 5] = [[6, 24], [6, 20], [3, 3], [3, 3], [4, 40]];
const SMALL: [[usize; 2]; 5] = [[8, 48], [2, 4], [2, 4], [2, 4], [4, 4]];

const CATEGORIES: [Category; 9] = [
    Category { name: "arithmetic", forms: &[ARITHMETIC], depth: 3, lengths: LINES, patterns: ELEMENTWISE },
    Category {
        name: "math_functions",
        forms: &[FUNCTIONS, ARITHMETIC],
        depth: 3,
        lengths: LINES,
        patterns: ELEMENTWISE,
    },
    Category {
        name: "control_flow",
        forms: &[BRANCHES, ARITHMETIC],
        depth: 2,
        lengths: LINES,
        patterns: &[
            "y[i] = @ | a[i] b[i] c[i]",
            "y[i,j] = @ | x[i,j] limit[j]",
            "y[i,j] = j {<;<=;==;>} i ? @ : @ | a[i,j] b[i,j]",
            "y[i] = sum j: m[i,j] {<;>} {0;#} ? @ : 0 | x[j] m[i,j]",
        ],
    },
    Category {
        name: "small_vectors",
        forms: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: SMALL,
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
        forms: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: SMALL,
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
        forms: &[ARITHMETIC, FUNCTIONS],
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
        forms: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: GRIDS,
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
        forms: &[ARITHMETIC, FUNCTIONS],
        depth: 2,
        lengths: LINES,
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
        forms: &[ARITHMETIC, FUNCTIONS],
        depth: 1,
        lengths: GRIDS,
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

/// An endless series that takes the categories in turn. No two of a million in a row differ only in their numbers.
pub struct Generator {
    rng: Xoshiro256PlusPlus,
    drawn: usize,
    /// A bit for each formula's hash. Two formulas that share one cost only another draw.
    seen: Vec<u64>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Xoshiro256PlusPlus::seed_from_u64(seed), drawn: 0, seen: vec![0; MEMORY_BITS / 64] }
    }

    /// The next definition, and its category.
    pub fn draw(&mut self) -> Result<(&'static str, Definition)> {
        let category = &CATEGORIES[self.drawn % CATEGORIES.len()];
        self.drawn += 1;
        if self.drawn.is_multiple_of(MEMORY_BITS / 8) {
            self.seen.fill(0);
        }
        // The short formulas run out, so each miss allows a longer one.
        let mut depth = category.depth;
        let text = loop {
            let (pattern, reads) = self.pick(category.patterns).split_once(" | ").unwrap_or_default();
            let reads: Vec<&str> = reads.split(' ').collect();
            let text =
                self.fill(pattern, &mut |this| this.form(category.forms[0], category.forms, &reads, depth, true));
            let text = without_needless_brackets(&text);
            if self.is_new(&text) {
                break text;
            }
            depth += u32::from(self.rng.random_ratio(1, 2));
        };
        let lengths: Point = category.lengths.map(|[least, most]| self.rng.random_range(least..=most));
        Ok((category.name, Definition::parse(&text, lengths)?))
    }

    /// Its first read is the first of `reads` if it `leads`.
    fn formula(&mut self, forms: &[&[&'static str]], reads: &[&str], depth: u32, leads: bool) -> String {
        if depth == 0 || self.rng.random_ratio(1, 6) {
            return if leads { reads[0] } else { self.pick(reads) }.to_owned();
        }
        let list = self.pick(forms);
        self.form(list, forms, reads, depth, leads)
    }

    /// A formula whose outermost form is one of `list`.
    fn form(&mut self, list: &[&str], forms: &[&[&'static str]], reads: &[&str], depth: u32, leads: bool) -> String {
        let (form, first) = (self.pick(list), self.pick(reads));
        let mut form = form.replace("$0", first).replacen('$', first, 1);
        while form.contains('$') {
            form = form.replacen('$', self.pick(reads), 1);
        }
        let mut last = String::new();
        self.fill(&form, &mut |this| {
            // A part less itself is dull, and what is left of it depends on how a device rounds.
            let mut draws =
                (0..).map(|miss| this.formula(forms, reads, depth - 1 + miss / 4, leads && last.is_empty()));
            last = draws.find(|part| *part != last).unwrap_or_default();
            last.clone()
        })
    }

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

    /// From 0.25 to 1.5, in the form `d.dd`.
    fn number(&mut self) -> String {
        format!("{:.2}", f64::from(self.rng.random_range(25..=150)) / 100.0)
    }

    fn pick<T: Copy + Default>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).copied().unwrap_or_default()
    }

    fn is_new(&mut self, text: &str) -> bool {
        let skeleton = text.split('.').map(|piece| piece.trim_matches(|c: char| c.is_ascii_digit()));
        let bit = usize::from_str_radix(&digest(skeleton)[..7], 16).unwrap_or(0) % MEMORY_BITS;
        let (word, mask) = (&mut self.seen[bit / 64], 1 << (bit % 64));
        let is_new = *word & mask == 0;
        *word |= mask;
        is_new
    }
}

/// Drops the brackets around a whole body or a whole argument.
fn without_needless_brackets(text: &str) -> String {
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
