//! The tables of `schema.sql` and `schema_2.sql`, as data. Export, import and check all follow it, so a new column is
//! one line here.

use super::column::{Column, Kind};

/// A table. Its rows travel as records, which hold the fields of the rows that they refer to in place of ids.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    /// The tables that it refers to, each by a column `NAME_id`.
    pub parents: &'static [&'static Table],
    pub columns: &'static [Column],
    /// Two rows are the same if their parents and so many of their first columns are.
    pub key: usize,
}

/// Every table, after those that it refers to.
pub static TABLES: [&Table; 8] = [&DEVICE, &PROBLEM, &RUN, &TRIAL, &BENCHMARK, &PEAK, &COST, &WANTED];

pub static DEVICE: Table = Table {
    name: "device",
    parents: &[],
    columns: &[
        Column::new("name", Kind::Text).called("device"),
        Column::new("platform", Kind::Text),
        Column::new("vendor", Kind::Text),
        Column::new("compute_units", Kind::Count),
        Column::new("type", Kind::Word),
        Column::new("architecture", Kind::Text),
    ],
    key: 4,
};

pub static PROBLEM: Table = Table {
    name: "problem",
    parents: &[],
    columns: &[Column::new("text", Kind::Text).called("problem"), Column::new("flops", Kind::Number)],
    key: 1,
};

pub static RUN: Table = Table::of_facts(
    "run",
    &[&DEVICE],
    &[
        Column::new("started_at", Kind::Time),
        Column::new("command", Kind::Word),
        Column::new("driver", Kind::Text),
        Column::new("version", Kind::Text),
        Column::new("cold", Kind::Flag),
    ],
);

pub static TRIAL: Table = Table::of_facts(
    "trial",
    &[&PROBLEM, &RUN],
    &[
        Column::new("measured_at", Kind::Time),
        Column::new("stage", Kind::Stage),
        Column::new("status", Kind::Status),
        Column::new("config", Kind::Text),
        Column::new("is_default", Kind::Flag),
        Column::new("fingerprint", Kind::Text),
        Column::new("allowance", Kind::Number),
        Column::new("gflops", Kind::Number).optional(),
        Column::new("error", Kind::Number).optional(),
        Column::new("samples", Kind::Samples).optional(),
        Column::new("resources", Kind::Resources).optional(),
        Column::new("detail", Kind::Text).optional(),
    ],
);

pub static BENCHMARK: Table = Table::of_facts(
    "benchmark",
    &[&PROBLEM, &RUN],
    &[
        Column::new("library", Kind::Word),
        Column::new("config", Kind::Text).optional(),
        Column::new("source", Kind::Word).optional(),
        Column::new("gflops", Kind::Number),
        Column::new("samples", Kind::Samples),
    ],
);

pub static PEAK: Table =
    Table::of_facts("peak", &[&RUN], &[Column::new("unit", Kind::Word), Column::new("rate", Kind::Number)]);

pub static COST: Table = Table::of_facts(
    "cost",
    &[&RUN],
    &[
        Column::new("host_architecture", Kind::Text),
        Column::new("host_threads", Kind::Count),
        Column::new("host_f32", Kind::Number),
        Column::new("host_f64", Kind::Number),
        Column::new("transfer", Kind::Number),
        Column::new("launch", Kind::Number),
    ],
);

pub static WANTED: Table = Table {
    name: "wanted",
    parents: &[&DEVICE],
    columns: &[
        Column::new("problem", Kind::Text),
        Column::new("calls", Kind::Count),
        Column::new("noted_at", Kind::Time),
    ],
    key: 1,
};

impl Table {
    /// One whose rows are the same only if all of them is.
    const fn of_facts(name: &'static str, parents: &'static [&'static Self], columns: &'static [Column]) -> Self {
        Self { name, parents, columns, key: columns.len() }
    }

    /// The tables whose columns make up a record, in order: its ancestors, and then itself.
    pub fn lineage(&'static self) -> Vec<&'static Self> {
        self.parents.iter().flat_map(|parent| parent.lineage()).chain([self]).collect()
    }

    /// The columns of a record, in order.
    pub fn fields(&'static self) -> impl Iterator<Item = &'static Column> {
        self.lineage().into_iter().flat_map(|table| table.columns)
    }

    /// The version of the database that last changed it, which is the `format` of its records.
    pub fn version(&self) -> i32 {
        if self.is(&COST) { 2 } else { 1 }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
