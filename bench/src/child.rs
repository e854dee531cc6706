//! This program as a child process that reports in lines.

use std::io::{BufRead, BufReader};
use std::process::{self, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Dropping it ends the process and reaps it.
pub(crate) struct Child {
    role: &'static str,
    process: process::Child,
    output: BufReader<ChildStdout>,
}

impl Child {
    pub(crate) fn spawn(
        role: &'static str,
        arguments: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args([role, "--"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start the {role} process"))?;
        let output = BufReader::new(process.stdout.take().expect("stdout is piped"));
        Ok(Self { role, process, output })
    }

    pub(crate) fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? == 0 {
            bail!("the {} process failed ({})", self.role, self.process.wait()?);
        }
        Ok(line.trim_end().to_owned())
    }

    /// Closes its standard input, reads its last line and waits for it to succeed.
    pub(crate) fn finish(mut self) -> Result<String> {
        drop(self.process.stdin.take());
        let line = self.read_line()?;
        let status = self.process.wait()?;
        ensure!(status.success(), "the {} process failed ({status})", self.role);
        Ok(line)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Neither does anything to a process that has been reaped.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
