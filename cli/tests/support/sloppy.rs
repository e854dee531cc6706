//! Command lines with slips in them, which the tools that kuring replaces take.

pub(crate) struct Case {
    pub(crate) flags: &'static [&'static str],
    pub(crate) input: &'static str,
    /// In the form of [`shown`](super::shown).
    pub(crate) records: &'static [&'static str],
    pub(crate) warnings: &'static [&'static str],
}

/// Each has several slips, because each costs a start of the JVM.
#[rustfmt::skip]
pub(crate) const CONSOLE_PRODUCER: [Case; 3] = [
    Case {
        flags: &[
            "-property", "parse.key=true", "key.separator=:", " ", "--sync", "true", "-sync",
            "--property", "print.key=true", "--property", "value.serializer=my.Serializer",
            "-property=parse.headers=yes", "--property", "ignore.error", "-timeout=1",
            "--producer-property", "interceptor.classes",
        ],
        input: "a:b\tc\n",
        records: &[" a:b c"],
        warnings: &[
            r#""key.separator" is ignored"#, "stray backslash", "--sync takes no value",
            r#""print.key" is not a reader property"#, "counts as false",
        ],
    },
    Case {
        flags: &[
            "--property", "parse.headers=true", "--property", r"headers.separator=(?<!\\)§",
            "--property", "parse.key=true", "--property", "key.separator=",
        ],
        input: "a:1\\§2§b:3§\tv\n",
        records: &[r"[a=1\\\xc2\xa72][b=3]  v"],
        warnings: &[],
    },
    Case {
        flags: &["--property", "parse.headers=true", "--property", "headers.separator=(?=h)"],
        input: "h1:ah2:b\tv\n",
        records: &["[h1=a][h2=b] ~ v"],
        warnings: &[],
    },
];

/// None has `-P`, which kcat implies when its input is not a terminal.
pub(crate) const KCAT: [Case; 5] = [
    Case { flags: &["-K:"], input: "k:v\n", records: &[" k v"], warnings: &[] },
    Case { flags: &["-c", "1k"], input: "a\nb\n", records: &[" ~ a"], warnings: &["counts as 1"] },
    Case {
        flags: &["-p", "random", "-c", ""],
        input: "a\nb\n",
        records: &[" ~ a", " ~ b"],
        warnings: &[r#""random" is not a number, and counts as 0"#],
    },
    Case { flags: &["-m", "0", "-m", "30s"], input: "a\n", records: &[" ~ a"], warnings: &[] },
    Case { flags: &["-K", r"\x001", "-m0"], input: "k\x01v\n", records: &[" k v"], warnings: &[] },
];
