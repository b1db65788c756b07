//! The sorts of a mixture of experts: a router's scores, and then its choices by expert. The kernel of their one
//! family, `ranks`, is `kernels/rows/sort.cl`.
//!
//! ```text
//! sort 512x128 descending
//! sort 1x4096 groups=128
//! ```

use std::fmt;

use ndarray::{Array2, ArrayView1};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::gemm::parse_size;
use super::group::round_up;
use super::problem::{Adapter, Problem, check_work_items, require};
use super::program::program;
use super::stream;
use super::text::parse_shape;
use super::{Answer, Data, Example, Op, Operand, Pattern};
use crate::error::{Error, Result};
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan};

knobs! {
    /// The work-group size.
    group: [1, 32, 64, 128, 256], absent 64;
}

static FAMILY: Family = Family { name: "ranks", knobs: KNOBS, presets: &[] };
pub static FAMILIES: [&Family; 1] = [&FAMILY];

/// The most keys in a row, and the most groups. The work grows with the square of the keys.
const MAX_LENGTH: usize = 1 << 18;

/// An example's rows repeat after this many, which divides no work-group's size.
const PERIOD: usize = 13;

/// What a stable sort of each row gives. The result is of `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The positions of keys of `f32`, from the least to the greatest, as in NumPy's `argsort`.
    Ascending,
    /// From the greatest to the least.
    Descending,
    /// The keys are of `i32`, and name one of this many groups. It gives each key's place once they are in order, or -1
    /// if it names no group. The size of each group follows.
    Groups(usize),
}

/// A sort of dense rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    count: usize,
    length: usize,
    order: Order,
}

impl Sort {
    pub fn new(count: usize, length: usize, order: Order) -> Result<Self, String> {
        let sort = Self { count, length, order };
        require(length.max(sort.groups()) <= MAX_LENGTH, || {
            format!("it takes at most {MAX_LENGTH} keys in a row, and as many groups")
        })?;
        Ok(sort)
    }

    /// Reads what follows `sort`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_fields(text).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str) -> Result<Self, String> {
        let (shape, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let [count, length] = parse_shape(shape)?[..] else {
            return Err("it must start with the rows and their length, as in 512x128 descending".to_owned());
        };
        let order = match (rest.trim(), rest.trim().strip_prefix("groups=")) {
            ("", _) => Order::Ascending,
            ("descending", _) => Order::Descending,
            (_, Some(groups)) => Order::Groups(parse_size("groups", groups)?),
            (other, _) => return Err(format!("{other:?} is neither descending nor groups=N")),
        };
        Self::new(count, length, order)
    }

    fn groups(&self) -> usize {
        if let Order::Groups(groups) = self.order { groups } else { 0 }
    }

    /// The keys have many ties. Some name no group.
    pub fn example(&self, data: Data) -> Example<f64, f64> {
        let mut rng = SmallRng::seed_from_u64(data as u64);
        let key = || match self.order {
            Order::Groups(groups) => f64::from(rng.random_range(-1..=groups as i32)),
            _ => f64::from(rng.random_range(-40..=40)) / 4.0,
        };
        let keys = Array2::from_shape_simple_fn((self.count.min(PERIOD), self.length), key);
        let rows = Vec::from_iter(keys.rows().into_iter().map(|keys| self.reference(keys)));
        let answer = Array2::from_shape_fn((rows.len(), rows[0].len()), |(row, at)| rows[row][at]);
        Example {
            inputs: vec![Pattern::sliding(keys, [false; 2])],
            output: Pattern::sliding(Array2::from_elem((1, 1), -2.0), [false; 2]),
            scalars: Vec::new(),
            answer: Pattern::sliding(answer.mapv(|value| Answer { value: value.into(), tolerance: 0.0 }), [false; 2]),
        }
    }

    fn reference(&self, keys: ArrayView1<'_, f64>) -> Vec<f64> {
        let sign = if self.order == Order::Descending { -1.0 } else { 1.0 };
        let mut positions = Vec::from_iter(0..self.length);
        positions.sort_by(|&one, &other| (sign * keys[one]).total_cmp(&(sign * keys[other])));
        let Order::Groups(groups) = self.order else { return positions.into_iter().map(|at| at as f64).collect() };

        positions.retain(|&at| (0.0..groups as f64).contains(&keys[at]));
        let (mut places, mut sizes) = (vec![-1.0; self.length], vec![0.0; groups]);
        for (place, at) in positions.into_iter().enumerate() {
            places[at] = place as f64;
            sizes[keys[at] as usize] += 1.0;
        }
        [places, sizes].concat()
    }
}

impl fmt::Display for Sort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sort {}x{}", self.count, self.length)?;
        match self.order {
            Order::Ascending => Ok(()),
            Order::Descending => write!(f, " descending"),
            Order::Groups(groups) => write!(f, " groups={groups}"),
        }
    }
}

impl Problem for Sort {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [if self.groups() > 0 { Dtype::I32 } else { Dtype::F32 }, Dtype::I32]
    }

    /// One for each comparison.
    fn flops(&self) -> f64 {
        self.count as f64 * self.length as f64 * (self.length + self.groups()) as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let [x, y] = [self.length, self.length + self.groups()].map(|length| [self.count, length]);
        vec![Operand::dense("x", self.dtypes()[0], &x), Operand::dense("y", Dtype::I32, &y)]
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let Knobs { group } = Knobs::from(config);
        stream::check_group(group, device)?;
        stream::check_iterations(self.length, device)?;

        let (by_group, is_descending) = (self.groups() > 0, self.order == Order::Descending);
        let macros = [("GROUP", group), ("BY_GROUP", by_group.into()), ("DESCENDING", is_descending.into())];
        let source = program("rows/sort.cl", Dtype::F32, constants("", macros), device);
        let sizes = [self.count, self.length, self.groups()].map(|size| Arg::Int(size as i32));
        let args = sizes.into_iter().chain((0..2).flat_map(|operand| [Arg::Buffer(operand), Arg::Offset(operand)]));
        let groups = self.count.saturating_mul(self.length + self.groups()).div_ceil(group as usize);
        let launches = vec![Launch::new("sort", groups, group as usize, args.collect())];
        check_work_items(Plan { source, launches, scratch_bytes: 0, counters: 0 })
    }

    /// Rows that end within a work-group, and within the unrolled loop.
    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        let order = if self.groups() > 0 { Order::Groups(5) } else { self.order };
        let small = Self { count: 7, length: 43, order };
        small.plan(config, device).map(|plan| (Op::Sort(small), plan))
    }

    fn defaults(&self, _: &Description) -> Vec<Config> {
        ["group=64", "group=1"].into_iter().flat_map(|settings| FAMILY.config(settings)).collect()
    }

    fn config_adapter<'a>(&'a self, _: &'a Description) -> Adapter<'a> {
        Box::new(|other, winner| {
            let Op::Sort(other) = other else { return None };
            let distance = stream::distance(self.count, other.count) + stream::distance(self.length, other.length);
            stream::transferred(winner, distance)
        })
    }

    fn rounded(&self) -> Op {
        Op::Sort(Self { count: round_up(self.count), length: round_up(self.length), ..*self })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::arr1;

    use super::*;

    #[test]
    fn a_text_is_read_back_as_it_is_written_or_its_fault_is_named() {
        for text in ["sort 3x7", "sort 512x128 descending", "sort 1x4096 groups=128"] {
            assert_eq!(text.parse::<Op>().unwrap().to_string(), text);
        }
        for (text, cause) in [
            ("sort 7", "the rows and their length"),
            ("sort 3x7 upwards", "neither descending nor groups"),
            ("sort 3x7 groups=0", "groups is 0"),
            ("sort 1x300000", "at most 262144 keys"),
        ] {
            let error = text.parse::<Op>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn the_reference_keeps_ties_in_order_and_leaves_out_keys_of_no_group() {
        let sorted = |order| Sort::new(1, 5, order).unwrap().reference(arr1(&[2.0, -1.0, 0.0, 2.0, 3.0]).view());
        assert_eq!(sorted(Order::Ascending), [1.0, 2.0, 0.0, 3.0, 4.0]);
        assert_eq!(sorted(Order::Descending), [4.0, 0.0, 3.0, 2.0, 1.0]);
        assert_eq!(sorted(Order::Groups(3)), [1.0, -1.0, 0.0, 2.0, -1.0, 1.0, 0.0, 2.0]);
    }
}
