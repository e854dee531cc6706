//! `--help` and shell completions.

use std::process::Command;

use crate::support::{file, kuring, run};
use regex_lite::Regex;

fn stdout(arguments: &str) -> String {
    run(&mut kuring(arguments), "").expect(0, &[]).stdout
}

/// What bash offers for the last word of `kuring LINE`.
fn offers(line: &str) -> Vec<String> {
    let script = file(stdout("completions bash"));
    let press_tab = r#"source "$0"; COMP_WORDS=(kuring "$@") COMP_CWORD=$#
        _kuring kuring "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    let mut bash = Command::new("bash");
    bash.args(["-c", press_tab]).arg(script.path()).args(line.split(' '));
    run(&mut bash, "").expect(0, &[]).stdout.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn bash_completes_subcommands_flags_and_values() {
    assert_eq!(offers("m"), ["metadata", "mock"]);
    assert_eq!(offers("mock --co"), ["--count-only"]);
    assert_eq!(offers("perf --key-distribution r"), ["range", "random"]);
    assert_eq!(offers("-P -t events -z z"), ["zstd"]);
}

#[test]
fn every_flag_in_the_help_is_completed() {
    let flag = Regex::new(r"(?m)^ {2,6}(--?\w[\w.-]*\w|-\w)").unwrap();
    for command in ["-P", "produce", "perf", "metadata", "buffer", "mock"] {
        let (help, offers) = (stdout(&format!("{command} -h")), offers(&format!("{command} -")));
        let help = help.split("Examples:").next().unwrap();
        let flags: Vec<_> = flag.captures_iter(help).map(|found| found[1].to_owned()).collect();
        assert!(flags.len() > 3, "{help}");
        flags.iter().for_each(|flag| assert!(offers.contains(flag), "{command} {flag}"));
    }
}

#[test]
fn each_shell_has_a_script_and_a_closed_pipe_is_no_error() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert!(stdout(&format!("completions {shell}")).contains("payload-monotonic"), "{shell}");
    }
    let closed = std::io::pipe().unwrap().1;
    assert!(kuring("completions zsh").stdout(closed).status().unwrap().success());
}

#[test]
fn help_ends_with_examples() {
    for command in ["", "perf", "metadata", "buffer", "mock", "completions"] {
        let help = stdout(&format!("{command} --help"));
        assert!(help.contains(&format!("Examples:\n  kuring {command}")), "{help}");
    }
}
