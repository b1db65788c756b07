//! How near each strategy comes to the optimum of spaces in which every config has been timed.
//!
//! Run it with `cargo bench --bench search [-- FOLDER]`. Each CSV file in the folder has a column for each knob, and
//! then one named `time_ms`. A config with no row does not fit. A replay starts from nothing, and tries one config at
//! a time.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gemm_tune::internals::{Config, Family, Knob, Search, Strategy};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SEEDS: u64 = 20;
const TRIALS: [usize; 4] = [10, 25, 50, 100];

fn main() -> Result<()> {
    // Cargo passes `--bench` too.
    let argument = env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/search-spaces");
    let folder = argument.map_or_else(default, PathBuf::from);
    let mut paths: Vec<PathBuf> =
        fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "csv"));
    paths.sort();
    if paths.is_empty() {
        println!("skipped: there are no CSV files in {}", folder.display());
    }
    for path in paths {
        let table = Table::read(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        println!("{}: {} configs", path.file_stem().unwrap_or_default().display(), table.seconds.len());
        report(&table);
    }
    Ok(())
}

fn report(table: &Table) {
    println!("share of the optimum's speed, as the mean (and worst) of {SEEDS} seeds");
    println!("{:10}{}", "trials", TRIALS.map(|trials| format!("{trials:>16}")).concat());
    for strategy in [Strategy::Model, Strategy::Random, Strategy::Exhaustive] {
        let replays: Vec<_> = (0..SEEDS).map(|seed| table.replay(strategy, seed)).collect();
        print!("{:10}", format!("{strategy:?}"));
        for column in 0..TRIALS.len() {
            let shares = replays.iter().map(|shares| shares[column]);
            print!("   {:.3} ({:.3})", shares.clone().sum::<f64>() / SEEDS as f64, shares.fold(1.0, f64::min));
        }
        println!();
    }
    println!();
}

struct Table {
    family: &'static Family,
    /// The time of each config that fits, by its knobs' values.
    seconds: HashMap<Vec<u32>, f64>,
}

impl Table {
    fn read(path: &Path) -> Result<Self> {
        let mut lines = fs::read_to_string(path)?.leak().lines().map(|line| line.split(',').collect::<Vec<_>>());
        let names = lines.next().ok_or("it is empty")?;
        let time = names.iter().position(|name| *name == "time_ms").ok_or("it has no column time_ms")?;
        let mut seconds = HashMap::new();
        for cells in lines {
            let milliseconds: f64 = cells.get(time).ok_or("a row has no time")?.parse()?;
            let values = cells[..time].iter().map(|cell| Ok(cell.parse()?)).collect::<Result<Vec<u32>>>()?;
            seconds.insert(values, milliseconds / 1e3);
        }
        let knob = |index: usize| {
            let values = Vec::from_iter(BTreeSet::from_iter(seconds.keys().map(|values| values[index])));
            Some(Knob { name: names[index], absent: *values.first()?, values: values.leak() })
        };
        let knobs = (0..time).map(knob).collect::<Option<Vec<_>>>().ok_or("it has no rows")?.leak();
        Ok(Self { family: Box::leak(Box::new(Family { name: "replay", knobs, presets: &[] })), seconds })
    }

    /// The share of the optimum's speed that a strategy reaches with each number of `TRIALS`.
    fn replay(&self, strategy: Strategy, seed: u64) -> [f64; TRIALS.len()] {
        let optimum = self.seconds.values().copied().fold(f64::INFINITY, f64::min);
        let time = |config: &Config| self.seconds.get(config.values()).copied();
        let mut tried = Vec::new();
        TRIALS.map(|trials| {
            while tried.len() < trials {
                let fits = |config: &Config| time(config).is_some();
                let search = Search { families: &[self.family], tried: &tried, fits: &fits, seed };
                let Some(config) = strategy.propose(&search).next() else { break };
                tried.push((config.clone(), time(&config)));
            }
            tried.iter().filter_map(|(_, seconds)| Some(optimum / (*seconds)?)).fold(0.0, f64::max)
        })
    }
}
