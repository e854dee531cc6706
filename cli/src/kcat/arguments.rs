//! The command line as getopt reads it. clap would drop the `=` of `-K=`, and the mode has to be found
//! before any parser is chosen.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::CommandFactory;

use super::flags::Flags;

pub(super) struct Arguments {
    /// Each value that was attached to its flag is a word of its own.
    pub(super) words: Vec<OsString>,
    /// The letters of all the flags.
    letters: Vec<u8>,
}

impl Arguments {
    pub(super) fn of_process() -> Self {
        let command = Flags::command();
        let with_values = command.get_arguments().filter(|flag| flag.get_action().takes_values());
        let letters: String = with_values.filter_map(clap::Arg::get_short).collect();

        let mut given = env::args_os();
        let mut this = Self { words: given.next().into_iter().collect(), letters: Vec::new() };
        while let Some(word) = given.next() {
            match word.as_bytes() {
                b"--" => this.words.extend([word].into_iter().chain(&mut given)),
                bytes @ [b'-', first, ..] if *first != b'-' => {
                    let last = bytes.iter().position(|byte| letters.as_bytes().contains(byte));
                    let (flags, value) = bytes.split_at(last.map_or(bytes.len(), |at| at + 1));
                    this.letters.extend(&flags[1..]);
                    this.words.push(OsStr::from_bytes(flags).to_owned());
                    match (last, value) {
                        (None, _) => {}
                        (Some(_), []) => this.words.extend(given.next()),
                        (Some(_), value) => this.words.push(OsStr::from_bytes(value).to_owned()),
                    }
                }
                _ => this.words.push(word),
            }
        }
        this
    }

    pub(super) fn has_any_of(&self, letters: &str) -> bool {
        letters.bytes().any(|letter| self.letters.contains(&letter))
    }
}
