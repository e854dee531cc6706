//! The reference page, written from the tables.

use super::table::{
    self, ALIASES, ALSO_OF_BROKER, DefaultValue, LATER_NAME_WINS, ONLY_IN_JAVA, Patterns, REFUSED,
    SUBJECTS, Setting, TOLERATED, TOPIC_LEVEL,
};

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from core/src/config/table/; see CONTRIBUTING.md. -->

Give these to `Builder::set`, in a file to `Builder::properties_file`, or to the command as
`--command-property KEY=VALUE`. Names and defaults are those of the Java client 4.x, except where
an entry says otherwise. Of two values for one key the later wins. An unknown key is an error.

A boolean may also be `1`, `t`, `0` or `f`, and no name of a choice minds its letter case. The keys of
TLS and SASL are not looked at unless `security.protocol` uses them, and a warning says so.
[configuration.md](configuration.md) covers files, config providers and rewriting broker addresses.
";

const OF_ALIASES: &str = "\
These keep the meaning that they have in librdkafka. A key that both clients have takes Java's meaning.

Settings count as written for librdkafka if they have a key of this table, or a key that only
librdkafka has and that does nothing here. The keys in the tables above do not count, such as
`sasl.username` and `ssl.ca.location`, except `sasl.oauthbearer.method`, `socket.timeout.ms` and
`topic.metadata.refresh.interval.ms`. Neither does the spelling of a value.

librdkafka's defaults do not apply. **The two clients put a key on different partitions**, so
settings that were written for librdkafka must choose: `partitioner=consistent_random` for
librdkafka's placement, or `partitioner=murmur2_random` for Java's. Until they do, a send that has a
key and names no partition is refused.

";

const OF_IGNORED: &str = "These are accepted, so that an existing file works, and each is logged \
                          once through `tracing`. A key that is one letter off a known one is \
                          an error, even where a `*` covers it.\n\n";

const OF_REFUSED: &str = "Ignoring these would change where or what is written, or weaken \
                          security. Their values are never shown.\n\n";

/// The text of `docs/settings.md`.
pub fn reference_page() -> String {
    let mut page = String::from(INTRODUCTION);
    for (subject, settings) in SUBJECTS {
        page += &section(subject, "", ["Key", "Default", "Meaning"], settings.iter().map(row));
    }

    let aliases = ALIASES.iter().map(|alias| [code(alias.key), code(alias.of), alias.help.into()]);
    page += &section("librdkafka's names", OF_ALIASES, ["Key", "Sets", "Meaning"], aliases);
    page += &format!("\nThese may also have `topic.` in front: {}.\n", list(TOPIC_LEVEL));
    page += &format!(
        "\nIf two names of a setting disagree, Java's wins with a warning when it comes later, as it \
         does in both clients. It always wins for {}, which librdkafka lacks. A later name of \
         librdkafka's wins for {}, and for any other setting is an error.\n\
         \nBeside a broker's `node.id`, `log.dirs` or the like, {} are taken for the broker's, and \
         are ignored.\n",
        list(ONLY_IN_JAVA),
        list(LATER_NAME_WINS),
        list(ALSO_OF_BROKER)
    );

    let ignored = table::ignored().map(|ignored| [list(ignored.keys), ignored.why.into()]);
    let tolerated = TOLERATED
        .iter()
        .map(|it| [format!("`{}` with {}", it.key, list(it.values)), it.why.into()]);
    let ignored = ignored.chain(tolerated);
    page += &section("Ignored with a warning", OF_IGNORED, ["Keys", "Why"], ignored);

    let refused = REFUSED.iter().map(|refused| {
        let unless = match refused.unless {
            Some("") => "empty".into(),
            unless => unless.map(code).unwrap_or_default(),
        };
        [list(refused.keys), unless, refused.why.into()]
    });
    page + &section("Refused", OF_REFUSED, ["Keys", "Unless", "Why, and what to do"], refused)
}

fn section<const COLUMNS: usize>(
    title: &str,
    text: &str,
    headings: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    let (headings, rule) = (headings.join(" | "), "---|".repeat(COLUMNS));
    format!("\n## {title}\n\n{text}| {headings} |\n|{rule}\n{rows}")
}

fn row(setting: &Setting) -> [String; 3] {
    let default = match setting.default {
        DefaultValue::Value(value) => code(value),
        DefaultValue::Described(text) => text.into(),
    };
    [code(setting.key), default, setting.help.into()]
}

fn list(keys: Patterns) -> String {
    keys.iter().copied().map(code).collect::<Vec<_>>().join(", ")
}

fn code(text: &str) -> String {
    format!("`{text}`")
}
