//! How near each strategy comes to the optimum of spaces in which every config has been timed.
//!
//! Run it with `cargo bench --bench search [-- FOLDER]`. Each CSV file in the folder has a column for each knob, and
//! then one named `time_ms`. A config with no row does not fit. A replay tries one config at a time, unless its row
//! says otherwise. Each space is also searched with each other one of the same knobs as its prior.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gemm_tune::internals::{Config, Family, Knob, Search, Strategy};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SEEDS: u64 = 20;
const TRIALS: [usize; 5] = [10, 15, 25, 50, 100];

/// The length of the search on another card that makes a realistic prior, and of the replays with a prior.
const SHORT: usize = 50;

type Trials = Vec<(Config, Option<f64>)>;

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
    let read = |path: &PathBuf| Table::read(path).map_err(|cause| format!("{}: {cause}", path.display()).into());
    let tables = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
    for table in &tables {
        report(table, tables.iter().filter(|other| other.name != table.name && other.has_knobs_of(table)));
    }
    Ok(())
}

fn report<'a>(table: &Table, others: impl Iterator<Item = &'a Table>) {
    println!("{}: {} configs", table.name, table.seconds.len());
    println!("share of the optimum's speed, as the mean (and worst) of {SEEDS} seeds");
    println!("{:30}{}", "trials", TRIALS.map(|trials| format!("{trials:>16}")).concat());
    let longest = TRIALS[TRIALS.len() - 1];
    for strategy in [Strategy::Model, Strategy::Random, Strategy::Exhaustive] {
        row(table, &format!("{strategy:?}"), |seed| table.replay(strategy, &[], 1, longest, seed));
    }
    row(table, "Model, in batches of 4", |seed| table.replay(Strategy::Model, &[], 4, longest, seed));
    for other in others {
        println!("Model, with a prior from {}", other.name);
        let with = |prior: Trials, seed| table.replay(Strategy::Model, &[prior], 1, SHORT, seed);
        // The seeds differ, or both searches would make the same random draws.
        let searched = |seed| other.replay(Strategy::Model, &[], 1, SHORT, SEEDS + seed);
        let searches: Vec<Trials> = (0..SEEDS).map(searched).collect();
        let search = |seed: u64| searches[seed as usize].clone();
        let inverted = |(config, seconds): (Config, Option<f64>)| (config, seconds.map(f64::recip));
        let whole = other.all();
        row(table, "  its whole space", |seed| with(whole.clone(), seed));
        row(table, &format!("  one search of {SHORT} trials"), |seed| with(search(seed), seed));
        row(table, "  that search, times inverted", |seed| {
            with(search(seed).into_iter().map(inverted).collect(), seed)
        });
    }
    println!();
}

/// Prints the share of the optimum's speed that the replays have reached after each number of `TRIALS`.
fn row(table: &Table, label: &str, replay: impl Fn(u64) -> Trials) {
    let replays: Vec<Trials> = (0..SEEDS).map(replay).collect();
    let optimum = table.seconds.values().copied().fold(f64::INFINITY, f64::min);
    print!("{label:30}");
    for trials in TRIALS.into_iter().filter(|trials| *trials <= replays[0].len()) {
        let times = replays.iter().map(|tried| tried.iter().take(trials).filter_map(|(_, seconds)| *seconds));
        let shares = times.map(|times| optimum / times.fold(f64::INFINITY, f64::min));
        print!("   {:.3} ({:.3})", shares.clone().sum::<f64>() / SEEDS as f64, shares.fold(1.0, f64::min));
    }
    println!();
}

struct Table {
    name: String,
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
        let name = path.file_stem().unwrap_or_default().display().to_string();
        Ok(Self { name, family: Box::leak(Box::new(Family { name: "replay", knobs, presets: &[] })), seconds })
    }

    fn has_knobs_of(&self, other: &Self) -> bool {
        let knobs = |table: &Self| table.family.knobs.iter().map(|knob| (knob.name, knob.values));
        knobs(self).eq(knobs(other))
    }

    fn time(&self, config: &Config) -> Option<f64> {
        self.seconds.get(config.values()).copied()
    }

    /// A trial of every config.
    fn all(&self) -> Trials {
        self.replay(Strategy::Exhaustive, &[], usize::MAX, self.seconds.len(), 0)
    }

    /// Searches in batches of `width`, until there are this many `trials`.
    fn replay(&self, strategy: Strategy, other_devices: &[Trials], width: usize, trials: usize, seed: u64) -> Trials {
        let (families, fits) = (&[self.family], &|config: &Config| self.time(config).is_some());
        let mut tried = Trials::new();
        while tried.len() < trials {
            let search = Search { families, tried: &tried, similar_problems: &[], other_devices, fits, seed };
            let batch: Trials = strategy.propose(&search).take(width).map(|it| (it.clone(), self.time(&it))).collect();
            if batch.is_empty() {
                break;
            }
            tried.extend(batch);
        }
        tried
    }
}
