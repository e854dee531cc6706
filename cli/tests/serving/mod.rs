//! A running `kuring mock`, and signals.
#![allow(dead_code, reason = "each test program uses a part")]

use std::io::{self, BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::{kuring, wait_for};

pub(crate) struct Mock {
    child: Child,
    stdout: BufReader<ChildStdout>,
    pub(crate) bootstrap: String,
}

impl Mock {
    pub(crate) fn start(flags: &str) -> Self {
        let mut command = kuring(&format!("mock {flags}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let bootstrap = (&mut stdout).lines().next().expect("the mock did not start").unwrap();
        Self { child, stdout, bootstrap }
    }

    /// Returns its line of counts, and its standard error.
    pub(crate) fn stop(mut self, signal: &str) -> (String, String) {
        send_signal(&self.child, signal);
        wait_for("the mock to end", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
        let stderr = io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        (io::read_to_string(&mut self.stdout).unwrap(), stderr)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn send_signal(child: &Child, signal: &str) {
    let kill = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
