//! Where messages go, and what they say.

use std::sync::Mutex;

use gemm_tune::OptimizedKernelEngine;

use crate::support::*;

/// Two problems on the host and one on the device, each twice, with a database that is none.
fn make_calls() {
    let engine = OptimizedKernelEngine::new().unwrap();
    for (small, large) in [(integers((8, 8), 1), integers((200, 200), 1))].iter().cycle().take(2) {
        engine.gemm(small, small).unwrap();
        engine.gemm(large, large).unwrap();
        engine.gemm(&engine.upload(small).unwrap(), &small.t()).unwrap();
    }
}

fn messages(level: &str) -> String {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.db(), "not a database").unwrap();
    passes(sandbox.confine(this_test(&[], "caller")()).env_remove("GEMM_TUNE_DEVICE").env("GEMM_TUNE_LOG", level))
}

#[test]
fn with_no_logger_the_variable_sets_what_reaches_standard_error() {
    when_isolated(|_| make_calls());
    assert_eq!(messages("error"), "");
    let (warnings, all) = (messages(""), messages("info"));
    assert!(warnings.starts_with("gemm-tune: warning: ") && !warnings.contains("info: "), "{warnings}");
    let lines: Vec<&str> = all.lines().filter_map(|line| line.strip_prefix("gemm-tune: info: ")).collect();
    let device = format!("gemm 8x8x8:nt runs on {}", pocl().name());
    let expected = [
        "gemm 8x8x8 runs on the host, with the gemm crate: it is too small",
        "gemm 200x200x200 runs on the host",
        &device,
    ];
    assert!(lines.len() == 3 && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)), "{all}");
    assert!(messages("loud").contains("GEMM_TUNE_LOG \"loud\": it must be error, warn, info or debug"));
}

struct Collector(Mutex<Vec<log::Level>>);

impl log::Log for Collector {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().extend((record.target() == "gemm_tune").then_some(record.level()));
    }

    fn flush(&self) {}
}

#[test]
fn a_programs_logger_gets_every_message() {
    when_isolated(|_| {
        static LOGGER: Collector = Collector(Mutex::new(Vec::new()));
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(log::LevelFilter::Info);
        make_calls();
        let count = |level| LOGGER.0.lock().unwrap().iter().filter(|other| **other == level).count();
        assert!(count(log::Level::Warn) > 0 && count(log::Level::Info) == 3);
    });
    assert_eq!(messages("debug"), "");
}
