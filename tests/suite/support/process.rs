//! Runs parts of a test in other processes.

use std::process::{Command, Output};

const ROLE: &str = "SUITE_ROLE";
const DONE: &str = "the isolated part has passed";

/// A command that runs the calling test again, where [`role`] returns `role`. `wrapper` is a program to run it under.
pub fn this_test(wrapper: &[&str], role: &str) -> impl Fn() -> Command + Sync + use<> {
    let program = std::env::current_exe().unwrap().into_os_string().into_string().unwrap();
    let name = std::thread::current().name().unwrap().to_owned();
    let line: Vec<String> = wrapper.iter().map(|word| word.to_string()).chain([program, name]).collect();
    let role = role.to_owned();
    move || {
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).args(["--exact", "--include-ignored", "--nocapture"]).env(ROLE, &role);
        command
    }
}

/// What this process was started for, unless it is the test's own.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// If this process has a role, runs `part` with it and ends the process. Put it first in a test.
pub fn when_isolated(part: impl FnOnce(&str)) {
    if let Some(role) = role() {
        part(&role);
        println!("{DONE}");
        std::process::exit(0);
    }
}

/// Runs a command from [`this_test`], requires that its part passed, and returns its standard error.
pub fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}; run scripts/test"));
    assert!(output.status.success() && stdout(&output).contains(DONE), "{}\n{}", output.status, stderr(&output));
    stderr(&output)
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The memory that this process holds.
pub fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// The most bytes that any one process has held, of those that this one has waited for, and those that they have.
pub fn most_held_by_a_child() -> u64 {
    // SAFETY: the struct holds only numbers, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), 0);
        usage
    };
    usage.ru_maxrss as u64 * 1024
}

/// The live processes that have `text` in their environment.
pub fn processes_with(text: &str) -> Vec<String> {
    let has_text = |id: &String| {
        std::fs::read(format!("/proc/{id}/environ")).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    let ids =
        std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    ids.filter(|id| id.parse::<u32>().is_ok()).filter(has_text).collect()
}

/// Waits for something that must happen, however slow the machine is.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}
