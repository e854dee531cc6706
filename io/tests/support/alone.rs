//! Tests that need a process to themselves.

use std::process::Command;
use std::{env, thread};

/// Runs the calling test again in a process that has no other, where `body` is run. That process
/// starts with the CPUs and the seccomp filters of the calling thread.
pub(crate) fn alone(body: impl FnOnce()) {
    alone_after(|_| {}, body);
}

/// `prepare` runs only in the first process.
pub(crate) fn alone_after(prepare: impl FnOnce(&mut Command), body: impl FnOnce()) {
    const MARK: &str = "KURING_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return body();
    }
    // A program for another processor can be started only through its emulator.
    let mut words =
        env::var_os("KURING_TEST_EMULATOR").into_iter().chain([env::current_exe().unwrap().into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command.args([
        "--include-ignored",
        "--nocapture",
        "--exact",
        thread::current().name().unwrap(),
    ]);
    prepare(command.env(MARK, "1"));
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed;"), "{said}");
    println!("{said}");
}
