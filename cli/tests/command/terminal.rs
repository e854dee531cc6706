//! The progress bar, on a pseudo-terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command, Stdio};

use crate::support::{aimed_at, cluster, file, run};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// A command whose standard error is a terminal.
struct Screen {
    child: Child,
    controller: File,
    shown: Vec<u8>,
}

impl Screen {
    fn start(mut command: Command) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let terminal = File::options().write(true).open(OsStr::from_bytes(name.as_bytes()));
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        let child = command.stdin(Stdio::piped()).stderr(terminal.unwrap()).spawn().unwrap();
        Self { child, controller: controller.into(), shown: Vec::new() }
    }

    fn wait_to_see(&mut self, text: &str) {
        while !String::from_utf8_lossy(&self.shown).contains(text) {
            let mut bytes = [0; 4096];
            let len = self.controller.read(&mut bytes).unwrap_or(0);
            // The bar is drawn again and again, so this also bounds the wait.
            let is_alive = len > 0 && self.shown.len() < 100_000;
            assert!(is_alive, "{text:?} is not in {}", self.shown.escape_ascii());
            self.shown.extend(&bytes[..len]);
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_file_gets_a_bar_that_is_cleared_for_the_totals() {
    let (cluster, input) = (cluster(), file("a\n".repeat(1024)));
    cluster.pause_broker(1).unwrap();
    let mut command = aimed_at(&cluster, "produce");
    command.arg(input.path());
    let mut screen = Screen::start(command);
    screen.wait_to_see("% of 2.00 KiB");
    cluster.resume_broker(1).unwrap();
    screen.wait_to_see("\x1b[2Kkuring: 1024 records written");
}

#[test]
fn a_pipe_gets_a_count() {
    let cluster = cluster();
    let mut screen = Screen::start(aimed_at(&cluster, "-P -m 60"));
    screen.child.stdin.as_mut().unwrap().write_all(b"a\nb\n").unwrap();
    screen.wait_to_see("4 B read");
    screen.wait_to_see("2 written");
}

#[test]
fn a_log_file_gets_no_bar() {
    let cluster = cluster();
    let said = run(&mut aimed_at(&cluster, "produce"), "a\n").expect(0, &[]).stderr;
    assert!(said.lines().all(|line| line.starts_with("kuring: ")), "{said:?}");
}
