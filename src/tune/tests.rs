//! Whole sweeps against a mock bench.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Instant;

use tempfile::TempDir;

use super::*;
use crate::error::Error;
use crate::store::db::{Fault, Measurement, Run, Stage, Trial};
use crate::types::Description;
use crate::types::device::samples::polaris;

const PROBLEM: &str = "gemm 2048x2048x2048";

/// A budget that no sweep here comes near.
const AMPLE: Duration = Duration::from_secs(3600);

type Times = Result<Vec<f64>, Fault>;
type BuildHook<'a> = &'a dyn Fn(&Op, &[Config]) -> Result<Option<Fault>>;

/// It stops a sweep after a number of builds, so no test depends on the machine's speed.
struct Mock<'a, F> {
    outcome: F,
    /// Sees each batch before it is built. It can fail the bench, or every build of the batch.
    on_build: BuildHook<'a>,
    builds_left: usize,
    checked: Vec<Config>,
}

fn mock<'a, F: FnMut(&Config, &Effort) -> Times>(builds_left: usize, outcome: F) -> Mock<'a, F> {
    Mock { outcome, on_build: &|_, _| Ok(None), builds_left, checked: Vec::new() }
}

impl<F: FnMut(&Config, &Effort) -> Times> Bench for Mock<'_, F> {
    fn width(&self) -> usize {
        4
    }

    fn prepare(&mut self, _: &Op, _: Duration) -> Result<()> {
        Ok(())
    }

    fn build(&mut self, op: &Op, configs: &[Config], _: Duration) -> Result<Vec<Result<(), Failure>>> {
        if let Some(fault) = (self.on_build)(op, configs)? {
            return Ok(vec![Err(Failure::new(fault, "modelled")); configs.len()]);
        }
        if self.builds_left == 0 {
            return Err(Error::Environment("the mock has no builds left".to_owned()));
        }
        self.builds_left = self.builds_left.saturating_sub(configs.len());
        Ok(vec![Ok(()); configs.len()])
    }

    fn measure(&mut self, _: &Op, config: &Config, effort: &Effort, _: Duration) -> Result<Outcome> {
        self.checked.extend(effort.check.then(|| config.clone()));
        let samples = (self.outcome)(config, effort).map_err(|fault| Failure::new(fault, "modelled"));
        Ok(samples.map(|samples| Measurement { samples, ..Measurement::default() }))
    }
}

fn ample_options() -> Options {
    Options::new(Instant::now(), AMPLE)
}

fn tune_into(run: &Run, bench: &mut dyn Bench, options: Options) -> Result<TuningResult> {
    let (device, lock) = (polaris(), DeviceLock::default());
    Sweep::new(&device, run, bench, &lock, options).tune(&[(PROBLEM.parse().unwrap(), 1)]).unwrap().remove(0)
}

fn tune_in_memory(bench: &mut dyn Bench, options: Options) -> Result<TuningResult> {
    tune_into(&Run::in_memory(&polaris()).unwrap(), bench, options)
}

/// The result, and the configs that the search tried.
type Searched = (Result<TuningResult>, Vec<Config>);

fn sweep(folder: &TempDir, builds: usize, outcome: impl FnMut(&Config, &Effort) -> Times) -> Searched {
    sweep_up_to(None, folder, mock(builds, outcome))
}

fn sweep_up_to<F: FnMut(&Config, &Effort) -> Times>(max: Option<usize>, dir: &TempDir, mut bench: Mock<F>) -> Searched {
    let run = Run::begin(&dir.path().join("tuning.db"), &polaris(), false).unwrap();
    let result = tune_into(&run, &mut bench, Options { samples: 9, max_configs: max, ..ample_options() });
    assert_eq!(run.stored_results().unwrap().winners.is_empty(), result.is_err());
    (result, bench.checked)
}

fn knob(config: &Config, name: &str) -> f64 {
    let index = config.family().knobs.iter().position(|knob| knob.name == name).unwrap();
    config.values()[index].into()
}

/// A convex landscape whose minimum is several steps from every starting config.
fn bowl(config: &Config) -> f64 {
    if config.family().name != "tiled" {
        return 1.0;
    }
    let off = |name: &str, best: f64| (knob(config, name) / best).log2().abs();
    1e-3 * (1.0 + 0.1 * (off("band", 8.0) + off("tile_k", 16.0) + off("warp_n", 4.0)))
}

fn flat(seconds: f64, effort: &Effort) -> Times {
    Ok(vec![seconds; effort.samples as usize])
}

#[test]
fn the_search_walks_from_the_starts_to_the_optimum() {
    let (result, _) = sweep(&tempfile::tempdir().unwrap(), 100, |config, effort| flat(bowl(config), effort));
    let tuned = result.unwrap();
    assert_eq!(bowl(&tuned.config), 1e-3, "{}", tuned.config);
    assert!(tuned.presets.len() == 7 && tuned.presets.iter().all(|(_, speed)| speed.is_ok()));
}

#[test]
fn the_search_learns_from_more_than_the_winner_of_another_device() {
    let (folder, op) = (tempfile::tempdir().unwrap(), PROBLEM.parse::<Op>().unwrap());
    let [winner, runner_up] =
        ["gcn4-ultra", "gcn4-vec4:band=8,tile_k=16,warp_n=4"].map(|it| op.parse_config(it).unwrap());
    let trials = [(winner, Stage::Winner), (runner_up.clone(), Stage::Search)].map(|(config, stage)| {
        let outcome = Ok(Measurement { samples: vec![bowl(&config)], ..Measurement::default() });
        Trial { config, is_default: false, fingerprint: String::new(), stage, allowance: 1.0, outcome }
    });
    let sibling = Description { name: "sibling".into(), ..polaris() };
    Run::begin(&folder.path().join("tuning.db"), &sibling, false).unwrap().record(&op, &trials).unwrap();
    let is_tried =
        |folder: &TempDir| sweep(folder, 20, |config, effort| flat(bowl(config), effort)).1.contains(&runner_up);
    assert!(is_tried(&folder) && !is_tried(&tempfile::tempdir().unwrap()));
}

#[test]
fn a_second_sweep_repeats_no_trial_whether_it_passed_or_crashed() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = |config: &Config, effort: &Effort| match config.preset() {
        Some("float4-vec") => Err(Fault::Crash),
        Some("gcn4-vec4") => Err(Fault::Timeout),
        _ => flat(bowl(config), effort),
    };
    let all = [sweep(&folder, 30, outcome).1, sweep(&folder, 30, outcome).1].concat();
    assert!(all.len() >= 60);
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
}

#[test]
fn each_sweep_tries_as_many_new_configs_as_it_may() {
    let (folder, mut all) = (tempfile::tempdir().unwrap(), HashSet::new());
    for most in [1, 3, 45, 1] {
        let (result, tried) = sweep_up_to(Some(most), &folder, mock(999, |config, effort| flat(bowl(config), effort)));
        assert_eq!(tried.len(), most);
        all.extend(tried);
        assert!(all.contains(&result.unwrap().config));
    }
    assert_eq!(all.len(), 50);
}

#[test]
fn a_search_with_no_result_goes_past_its_limit_on_configs() {
    let mut faults = [Fault::Crash, Fault::Wrong].into_iter();
    let outcome = |_: &Config, effort: &Effort| faults.next().map_or_else(|| flat(1.0, effort), Err);
    let (result, tried) = sweep_up_to(Some(1), &tempfile::tempdir().unwrap(), mock(999, outcome));
    assert_eq!(tried[2..], [result.unwrap().config]);
}

#[test]
fn on_a_gpu_no_builder_idles_in_the_first_batch_or_when_the_starts_run_out() {
    // With and without the presets, the starts run out at different places in a batch.
    for presets in [true, false] {
        let sizes = RefCell::new(Vec::new());
        let on_build: BuildHook = &|_, configs| {
            sizes.borrow_mut().push(configs.len());
            Ok(None)
        };
        let mut bench = Mock { on_build, ..mock(32, |config, effort| flat(bowl(config), effort)) };
        tune_in_memory(&mut bench, Options { presets, ..ample_options() }).unwrap();
        assert_eq!(sizes.take(), [4; 9]);
    }
}

#[test]
fn the_default_is_timed_even_if_parallel_builds_fail() {
    for in_parallel in [Ok(Some(Fault::Timeout)), Err(Error::Environment("no memory for builders".to_owned()))] {
        let on_build: BuildHook = &|_, configs| if configs.len() > 1 { in_parallel.clone() } else { Ok(None) };
        let mut bench = Mock { on_build, ..mock(1, |_, effort| flat(1.0, effort)) };
        let tuned = tune_in_memory(&mut bench, Options { strategy: None, ..ample_options() }).unwrap();
        assert_eq!(tuned.default_gflops, Some(tuned.speed.median));
    }
}

#[test]
fn a_default_whose_build_uses_up_the_budget_is_still_the_one_to_beat() {
    let (folder, device, budget) = (tempfile::tempdir().unwrap(), polaris(), Duration::from_secs(4));
    let run = Run::begin(&folder.path().join("tuning.db"), &device, false).unwrap();
    let problems = [PROBLEM, "gemm 512x512x512:tn"].map(|text| (text.parse::<Op>().unwrap(), 1));
    let (start, lock) = (Instant::now(), DeviceLock::default());
    let on_build: BuildHook = &|op, _| {
        if *op == problems[1].0 {
            std::thread::sleep(budget.saturating_sub(start.elapsed()));
        }
        Ok(None)
    };
    let mut bench = Mock { on_build, ..mock(99, |_, effort| flat(1e-3, effort)) };
    let options = Options { max_configs: Some(4), ..Options::new(start, budget) };
    // A machine that is too busy gets no winner at all.
    for result in Sweep::new(&device, &run, &mut bench, &lock, options).tune(&problems).unwrap() {
        match result {
            Ok(tuned) => assert_eq!(tuned.default_gflops, Some(tuned.speed.median)),
            Err(error) => assert!(error.to_string().contains("the budget ended"), "{error}"),
        }
    }
}

#[test]
fn the_wait_for_a_first_result_is_refunded() {
    const WAIT: Duration = Duration::from_millis(300);
    let (device, folder) = (polaris(), tempfile::tempdir().unwrap());
    let [lock, other] = [(); 2].map(|()| DeviceLock::at(&folder.path().join("device")));
    let (held, total) = (Cell::new(other.acquire(AMPLE, || {}).ok()), Cell::new(Duration::ZERO));
    let options = Options { max_configs: Some(1), ..ample_options() };
    let report = |progress: Progress<'_>| match progress {
        Progress::Waiting => {
            std::thread::sleep(WAIT);
            held.set(None);
        }
        Progress::Finished { left, .. } => total.set(options.start.elapsed() + left),
        Progress::Searching { .. } | Progress::Unfinished { .. } => {}
    };
    let (run, mut bench) = (Run::in_memory(&device).unwrap(), mock(1, |_, effort| flat(1.0, effort)));
    let sweep = Sweep::new(&device, &run, &mut bench, &lock, options).reporting(&report);
    sweep.tune(&[(PROBLEM.parse().unwrap(), 1)]).unwrap().remove(0).unwrap();
    assert!(total.get() >= AMPLE + WAIT, "{total:?}");
}

#[test]
fn a_default_that_failed_once_gets_another_try() {
    let default = crate::store::select::defaults(&PROBLEM.parse().unwrap(), &polaris()).next().unwrap().config;
    for fault in [Fault::Crash, Fault::Launch, Fault::Build] {
        let folder = tempfile::tempdir().unwrap();
        let winner = |fails: bool| {
            let (result, _) = sweep(&folder, 20, |config, effort| match *config == default {
                true if fails => Err(fault),
                true => flat(1.0, effort),
                false => flat(2.0, effort),
            });
            result.unwrap().config
        };
        assert_ne!(winner(true), default);
        assert_eq!(winner(false), default);
    }
}

#[test]
fn a_sweep_in_which_nothing_could_be_built_bars_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (_, failed) = sweep(&folder, 100, |_, _| Err(Fault::Build));
    let (_, tried) = sweep(&folder, 40, |_, effort| flat(1.0, effort));
    assert!(failed.len() > 7 && failed.iter().all(|config| tried.contains(config)));
}

#[test]
fn luck_in_the_search_does_not_survive_the_final_round() {
    let (result, _) = sweep(&tempfile::tempdir().unwrap(), 20, |config, effort| match config.preset() {
        Some("float4-small") => flat(if effort.check { 0.9 } else { 3.0 }, effort),
        Some("float4-vec") if effort.check => Ok(vec![0.001, 4.0, 4.0, 4.0, 4.0]),
        Some("gcn4-vec4") => flat(1.0, effort),
        _ => flat(2.0, effort),
    });
    assert_eq!(result.unwrap().config.preset(), Some("gcn4-vec4"));
}

#[test]
fn the_winner_changes_only_for_a_real_gain() {
    let folder = tempfile::tempdir().unwrap();
    let winner_if_rival_takes = |seconds: f64| {
        let (result, _) = sweep(&folder, 12, |config, effort| match config.preset() {
            Some("gcn4-vec4") => flat(1.0, effort),
            Some("float4-vec") => flat(seconds, effort),
            _ => flat(2.0, effort),
        });
        result.unwrap().config.preset().unwrap()
    };
    assert_eq!([1.1, 0.9995, 0.9].map(winner_if_rival_takes), ["gcn4-vec4", "gcn4-vec4", "float4-vec"]);
}

#[test]
fn the_problem_with_most_to_save_goes_first_and_gets_most() {
    let (device, mut finished) = (polaris(), Vec::new());
    let problems = [("256", 1), ("2048", 1), ("1x4096x4096:nt", 5000)];
    let problems = problems.map(|(shape, calls)| (format!("gemm {shape}").parse().unwrap(), calls));
    let mut bench = mock(999, |_, effort| flat(1e-3, effort));
    let options = Options { strategy: None, ..ample_options() };
    let (run, lock, log) = (Run::in_memory(&device).unwrap(), DeviceLock::default(), RefCell::new(&mut finished));
    let report = |progress: Progress<'_>| {
        if let Progress::Finished { op, .. } = progress {
            log.borrow_mut().push(op.clone());
        }
    };
    Sweep::new(&device, &run, &mut bench, &lock, options).reporting(&report).tune(&problems).unwrap();
    assert_eq!(finished, [2, 1, 0].map(|index| problems[index].0.clone()));

    let weight = |calls: u64, is_tuned: bool| budget::weight(&problems[0].0, calls, is_tuned, device.kind);
    assert!((weight(16, false) / weight(1, false) - 2.0).abs() < 1e-9 && weight(1, true) < weight(1, false));
}

#[test]
fn if_all_fail_there_is_no_winner() {
    let (result, tried) = sweep(&tempfile::tempdir().unwrap(), 100, |_, _| Err(Fault::Wrong));
    assert!(tried.len() > 7);
    let expected = format!("all {} kernels that were tried failed. The first: modelled", tried.len());
    assert_eq!(result.unwrap_err().to_string(), expected);
}

/// Sweeps one problem with the options of a library's caller.
fn sweep_within(start: Instant, budget: Duration) -> Result<TuningResult> {
    let options = Options { strategy: None, ..Options::new(start, budget) };
    tune_in_memory(&mut mock(99, |_, effort| flat(1.0, effort)), options)
}

#[test]
fn a_budget_may_be_endless() {
    sweep_within(Instant::now(), Duration::MAX).unwrap();
}

#[test]
fn a_library_that_runs_out_of_time_names_no_flag() {
    let error = sweep_within(Instant::now() - Duration::from_secs(10), Duration::ZERO).unwrap_err();
    assert_eq!(error.to_string(), "the budget ended before a kernel was measured. Raise the budget");
}
