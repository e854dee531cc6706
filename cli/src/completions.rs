//! `kuring completions`: a script for the user's shell.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::{console, kcat};

const AFTER_HELP: &str = "\
Examples:
  kuring completions bash > ~/.local/share/bash-completion/completions/kuring
  kuring completions zsh > \"${fpath[1]}/_kuring\"
  kuring completions fish > ~/.config/fish/completions/kuring.fish";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Flags {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn run(flags: &Flags, kuring: clap::Command) -> ExitCode {
    let mut kuring = kuring.args(kcat::flags_to_complete());
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut kuring, "kuring", &mut script);
    console::print(String::from_utf8_lossy(&script).trim_end());
    ExitCode::SUCCESS
}
