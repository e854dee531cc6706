//! A child process that talks in lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Dropping it ends the process and reaps it.
pub(crate) struct Child {
    role: &'static str,
    process: process::Child,
    output: BufReader<ChildStdout>,
}

impl Child {
    pub(crate) fn spawn(role: &'static str, command: &mut Command) -> Result<Self> {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let output = BufReader::new(process.stdout.take().expect("stdout is piped"));
        Ok(Self { role, process, output })
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.process.stdin.as_mut().expect("stdin is open").write_all(bytes);
        written.with_context(|| format!("the {} process failed", self.role))
    }

    pub(crate) fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? == 0 {
            bail!("the {} process failed ({})", self.role, self.process.wait()?);
        }
        Ok(line.trim_end().to_owned())
    }

    /// Closes its standard input, waits for it to succeed, and returns the rest of its output.
    pub(crate) fn finish(&mut self) -> Result<String> {
        drop(self.process.stdin.take());
        let rest = std::io::read_to_string(&mut self.output)?;
        let status = self.process.wait()?;
        ensure!(status.success(), "the {} process failed ({status})", self.role);
        Ok(rest)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Neither does anything to a process that has been reaped.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// This program, in one of its hidden roles.
pub(crate) fn own_program(role: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role);
    Ok(command)
}
