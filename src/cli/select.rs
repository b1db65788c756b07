//! `gemm-tune select`

use serde::Serialize;

use super::args::{Problems, Target};
use super::output::{print, print_json};
use crate::engine::Choice;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    problem: String,
    backend: &'a str,
    config: String,
    preset: Option<&'a str>,
    source: String,
    reason: &'a str,
}

pub fn run(args: &Args) -> Result<()> {
    let ops = args.problems.ops(args.target.device()?, 1)?;
    let engine = args.target.engine(args.problems.precision()?)?.build()?;
    let choices = ops.iter().map(|op| engine.explain_op(op)).collect::<Result<Vec<Choice>>>()?;
    let rows: Vec<Row<'_>> = choices.iter().map(row).collect();
    if args.json {
        return print_json(&rows);
    }
    rows.iter().try_for_each(|Row { problem, config, preset, source, reason, .. }| {
        let preset = preset.map(|name| format!("{name} = ")).unwrap_or_default();
        print(format!("{problem}\n  {source}: {reason}\n  {preset}{config}"))
    })
}

fn row(choice: &Choice) -> Row<'_> {
    Row {
        problem: choice.problem(),
        backend: choice.backend(),
        config: choice.config(),
        preset: choice.preset(),
        source: choice.source().to_string(),
        reason: choice.reason(),
    }
}
