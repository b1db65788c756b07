//! The sweep's end of one worker process.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::child::{REPLY, Request};
use crate::os::logging::{WARNING_PREFIX, warn_once};
use crate::store::db::{Failure, Fault};

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// A child that is killed when this is dropped. If this process is killed instead, the child sees its input close.
pub struct Process {
    child: Child,
    /// Its standard output and error together.
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // In its own process group, the child does not get Ctrl-C, which would look like a crash of the candidate.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
        let child = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let (sender, lines) = mpsc::channel();
        let process = Self { child, lines };
        std::thread::Builder::new().spawn(move || {
            let mut lines = BufReader::new(reader).split(b'\n').map_while(io::Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        })?;
        Ok(process)
    }

    /// Sends a request, and waits up to `limit` for the reply. After a crash or a timeout, the process is of no use.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request, limit: Duration) -> Result<T, Failure> {
        let began = Instant::now();
        if let Some(input) = &mut self.child.stdin {
            // If the child is dead, the end of its output says so below.
            let _ = input.write_all(format!("{}\n", serde_json::json!(request)).as_bytes());
        }
        let mut last_output = String::new();
        loop {
            match self.lines.recv_timeout(limit.saturating_sub(began.elapsed())) {
                Ok(line) => match line.split_once(REPLY) {
                    Some((_, reply)) => {
                        return serde_json::from_str(reply).map_err(|cause| Failure::new(Fault::Crash, cause))?;
                    }
                    None if line.starts_with(WARNING_PREFIX) => warn_once("worker", &line[WARNING_PREFIX.len()..]),
                    None if line.trim().is_empty() => {}
                    None => last_output = format!(", after printing {:?}", line.trim()),
                },
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Failure::new(Fault::Timeout, format!("it had not finished after {limit:.1?}")));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    self.kill();
                    let status = self.child.wait().map_or_else(|cause| cause.to_string(), |status| status.to_string());
                    return Err(Failure::new(Fault::Crash, format!("its process died ({status}){last_output}")));
                }
            }
        }
    }

    pub fn kill(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}
