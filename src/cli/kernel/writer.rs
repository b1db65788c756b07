//! Runs the user's command that writes kernels, within limits on its time and on its reply.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::{MAX_BYTES, read_text};
use crate::error::{Error, Result};

/// The exit statuses with which a shell says that it cannot run a command.
const CANNOT_RUN: [i32; 3] = [126, 127, 9009];

const POLL: Duration = Duration::from_millis(5);

/// The reply of a shell's `command` to a prompt on its standard input, or why it gave none.
pub fn ask(command: &str, prompt: &str, limit: Duration) -> Result<Result<String, String>> {
    let run = || {
        // Files never block, and have an end even if the command leaves a server running that has them open.
        let (began, mut input, mut output) = (Instant::now(), tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(prompt.as_bytes()).and_then(|()| input.rewind())?;
        let mut shell = Shell::spawn(command, input, output.try_clone()?)?;
        let status = loop {
            match shell.command.try_wait()? {
                Some(status) => break status,
                None if began.elapsed() > limit => {
                    return Ok(Err(format!("the command had not finished after {limit:.0?}")));
                }
                None if output.metadata()?.len() > 2 * MAX_BYTES => return Ok(Err("the reply is too long".to_owned())),
                None => thread::sleep(POLL),
            }
        };
        match status.code() {
            Some(0) => Ok(output
                .rewind()
                .and_then(|()| read_text(output))
                .map_err(|it| format!("the reply cannot be read: {it}"))),
            Some(code) if CANNOT_RUN.contains(&code) => Err(io::Error::other(format!("the shell ended with {status}"))),
            _ => Ok(Err(format!("the command ended with {status}"))),
        }
    };
    run().map_err(|cause: io::Error| Error::Environment(format!("cannot run {command:?}: {cause}")))
}

/// A command that is killed if it is still running when this is dropped.
struct Shell {
    command: Child,
    /// On Unix, a second shell that leads the command's process group. It kills the whole group when its input closes,
    /// which happens even if this process is killed.
    leader: Option<Child>,
}

impl Shell {
    #[cfg(unix)]
    fn spawn(line: &str, input: File, output: File) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        let leader =
            Command::new("sh").args(["-c", "read _; kill -9 0"]).stdin(Stdio::piped()).process_group(0).spawn()?;
        let command = Command::new("sh")
            .args(["-c", line])
            .stdin(input)
            .stdout(output)
            .process_group(leader.id() as i32)
            .spawn()?;
        Ok(Self { command, leader: Some(leader) })
    }

    #[cfg(windows)]
    fn spawn(line: &str, input: File, output: File) -> io::Result<Self> {
        use std::os::windows::process::CommandExt;
        let command = Command::new("cmd").arg("/C").raw_arg(line).stdin(input).stdout(Stdio::from(output)).spawn()?;
        Ok(Self { command, leader: None })
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let has_ended = matches!(self.command.try_wait(), Ok(Some(_)));
        if let Some(leader) = &mut self.leader {
            // A command that has ended may have left a server running on purpose. Waiting closes the leader's input.
            let _ = if has_ended { leader.kill() } else { Ok(()) }.and_then(|()| leader.wait());
        }
        let _ = self.command.kill().and_then(|()| self.command.wait());
    }
}
