//! Real worker processes, given kernels that crash, hang and lie.

use std::time::{Duration, Instant};

use gemm_tune::Result;
use gemm_tune::internals::*;

use crate::support::*;

const PROBLEM: &str = "gemm 24x20x40";

/// The faults of `faulty.cl`, in its order, and then one that does not compile.
const FAULTS: [&str; 13] = [
    "none",
    "aborts",
    "hangs",
    "writes nothing",
    "writes half",
    "writes NaN",
    "writes past C",
    "drops a term",
    "rounds to tf32",
    "spoils A",
    "ignores beta",
    "is wrong at times",
    "does not compile",
];

const EFFORT: Effort = Effort {
    check: true,
    warmup_calls: 0,
    warmup_time: 0.0,
    burst_time: 0.0,
    samples: 3,
    cutoff: None,
    allowance: 60.0,
};

/// How long a kernel that hangs is waited for.
const BRIEF: Duration = Duration::from_secs(2);

/// Workers that give up early on the one config that is known to hang, so that all others can have ample time.
struct Forewarned<'a>(Workers<'a>, Config);

impl Bench for Forewarned<'_> {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn prepare(&mut self, op: &Op, limit: Duration) -> Result<()> {
        self.0.prepare(op, limit)
    }

    fn build(&mut self, op: &Op, configs: &[Config], limit: Duration) -> Result<Vec<Result<(), Failure>>> {
        self.0.build(op, configs, limit)
    }

    fn measure(
        &mut self,
        op: &Op,
        config: &Config,
        effort: &Effort,
        limit: Duration,
    ) -> Result<Result<Measurement, Failure>> {
        let hangs = *config == self.1;
        assert!(!hangs || limit < AMPLE / 4, "the sweep would have waited for {limit:?}");
        self.0.measure(op, config, effort, if hangs { BRIEF } else { limit })
    }
}

/// The plan of a tiled config, with its kernel replaced.
fn sabotage(op: &Op, config: &Config, device: &Description, fault: &str) -> Result<Plan> {
    let number = FAULTS.iter().position(|name| *name == fault).unwrap() as u32;
    let kernel = if fault == "does not compile" { "not OpenCL C" } else { include_str!("faulty.cl") };
    let mut plan = op.plan(config, device)?;
    plan.source.constants.extend([("TUNED_M", 24), ("FAULT", number)].map(|(name, value)| (name.to_owned(), value)));
    plan.source.parts.pop();
    plan.source.parts.extend(["#include \"gemm/operands.h\"", kernel]);
    Ok(plan)
}

/// A config that stands for a fault.
fn carrier(fault: &str) -> Config {
    let number = FAULTS.iter().position(|name| *name == fault).unwrap();
    let text = format!("float4-small:band={},lead={}", [1, 2, 4, 8][number % 4], [1, 2, 3, 4][number / 4]);
    PROBLEM.parse::<Op>().unwrap().parse_config(&text).unwrap()
}

/// Runs `test` with workers that give each carrier its fault, and then requires that none of them is left.
fn with_faulty_workers(test: impl FnOnce(&mut dyn FnMut(&str, Duration) -> Result<(), (Fault, String)>)) {
    when_isolated(|_| {
        serve(pocl().index(), |op, config, device| {
            sabotage(op, config, device, FAULTS.into_iter().find(|fault| carrier(fault) == *config).unwrap())
        })
    });
    let (sandbox, worker, op) = (Sandbox::new(), this_test(&[], "worker"), PROBLEM.parse().unwrap());
    let command = || sandbox.confine(worker());
    let mut workers = Workers::new(describe(pocl()), false, &command);
    test(&mut |fault, limit| {
        workers.prepare(&op, AMPLE).unwrap();
        let built = workers.build(&op, &[carrier(fault)], AMPLE).unwrap().remove(0);
        let outcome = built.and_then(|()| workers.measure(&op, &carrier(fault), &EFFORT, limit).unwrap());
        outcome.map(drop).map_err(|failure| (failure.fault, failure.detail))
    });
    drop(workers);
    assert_eq!(processes_with(sandbox.db().to_str().unwrap()), [""; 0]);
}

#[test]
fn the_checker_is_not_fooled_after_a_correct_kernel() {
    with_faulty_workers(|try_kernel| {
        for (fault, detail) in [
            ("writes nothing", "C[0, 0] is NaN"),
            ("writes half", "C[12, 0] is NaN"),
            ("writes NaN", "C[0, 5] is NaN"),
            ("writes past C", "it wrote outside C"),
            ("drops a term", "C[23, 19] is"),
            ("rounds to tf32", "C[0, "),
            ("ignores beta", "C[0, 0, 0] is"),
            ("is wrong at times", "C[0, 0] is"),
        ] {
            assert_eq!(try_kernel("none", AMPLE), Ok(()));
            let found = try_kernel(fault, AMPLE).unwrap_err();
            assert!(found.0 == Fault::Wrong && found.1.starts_with(detail), "{fault}: {found:?}");
        }
    });
}

#[test]
fn a_kernel_is_blamed_for_its_own_fault_and_never_for_the_one_before() {
    with_faulty_workers(|try_kernel| {
        for (fault, limit, kind, detail) in [
            ("aborts", AMPLE, Fault::Crash, "signal"),
            ("hangs", BRIEF, Fault::Timeout, "had not finished"),
            ("does not compile", AMPLE, Fault::Build, "error"),
        ] {
            let found = try_kernel(fault, limit).unwrap_err();
            assert!(found.0 == kind && found.1.contains(detail), "{fault}: {found:?}");
            assert_eq!(try_kernel("none", AMPLE), Ok(()));
        }
        // It ruins the test data only after each right answer, so it passes, and the next kernel meets the damage.
        assert_eq!(try_kernel("spoils A", AMPLE), Ok(()));
        assert_eq!(try_kernel("none", AMPLE), Ok(()));
    });
}

#[test]
fn a_wrong_answer_stands_if_time_runs_out_before_it_is_withdrawn() {
    // The first worker is wrong in its second task. The next one prepares, and then hangs.
    const WORKER: &str = r#"
        say() { read -r request; echo "gemm-tune reply: $1"; }
        say '{"Ok":null}'
        if [ -e "$0" ]; then exec sleep 600; fi
        : > "$0"
        say '{"Err":{"fault":"slow","detail":""}}'
        say '{"Err":{"fault":"wrong","detail":"C is off"}}'
    "#;
    let (sandbox, device, op) = (Sandbox::new(), samples::polaris(), PROBLEM.parse().unwrap());
    let command = || {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", WORKER]).arg(sandbox.path("started"));
        command
    };
    let mut workers = Workers::new(&device, false, &command);
    let mut failure = |limit| workers.measure(&op, &carrier("none"), &EFFORT, limit).unwrap().unwrap_err();
    assert_eq!(failure(AMPLE).fault, Fault::Slow);
    assert_eq!(failure(BRIEF), Failure::new(Fault::Wrong, "C is off"));
}

#[test]
fn a_sweep_stores_each_fault_and_times_the_rest() {
    const DEALT: [(&str, &str, &str); 4] = [
        ("float4-clover", "aborts", "crash"),
        ("float4-small", "does not compile", "build"),
        ("float4-vec", "hangs", "timeout"),
        ("register-tiled", "writes half", "wrong"),
    ];
    when_isolated(|_| {
        serve(pocl().index(), |op, config, device| match DEALT.iter().find(|dealt| Some(dealt.0) == config.preset()) {
            _ if config.family().name != "tiled" => op.plan(config, device),
            dealt => sabotage(op, config, device, dealt.map_or("none", |dealt| dealt.1)),
        })
    });
    let (sandbox, worker, device) = (Sandbox::new(), this_test(&[], "worker"), describe(pocl()));
    let (run, command) = (Run::begin(&sandbox.db(), device, false).unwrap(), || sandbox.confine(worker()));
    let options = Options { warmup: 1, samples: 3, strategy: None, ..Options::new(Instant::now(), AMPLE) };
    let op: Op = PROBLEM.parse().unwrap();
    let bench = &mut Forewarned(Workers::new(device, false, &command), op.parse_config("float4-vec").unwrap());
    let results = Sweep::new(device, &run, bench, &DeviceLock::default(), options).tune(&[(op.clone(), 1)]);

    let standing = results.unwrap().remove(0).unwrap();
    assert_eq!(standing.presets.iter().filter(|(_, speed)| speed.is_ok()).count(), 3);
    for (preset, _, status) in DEALT {
        let config = op.parse_config(preset).unwrap();
        let query = format!("SELECT group_concat(status) FROM trial WHERE config = '{config}' AND detail != ''");
        assert_eq!(sandbox.value::<String>(&query), status);
    }
}

#[test]
fn a_worker_on_the_wrong_device_measures_nothing() {
    let (sandbox, elsewhere) = (Sandbox::new(), samples::hopper());
    let line = format!("worker {}", pocl().index());
    let error = Workers::new(&elsewhere, false, &|| sandbox.command(&line))
        .prepare(&PROBLEM.parse().unwrap(), AMPLE)
        .unwrap_err();
    assert!(error.to_string().contains("in place of the sweep's device"), "{error}");
}
