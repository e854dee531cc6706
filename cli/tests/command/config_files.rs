//! Files of settings, as people save them.

use std::process::Command;

use crate::support::{aimed_at, cluster, file, run, shown};
use kuring_testkit::Cluster;

const SETTINGS: &str = "client.id=żółć\nacks=1\n";

/// The ways to name a file of producer settings.
const WAYS: [&str; 4] =
    ["produce --command-config", "produce --producer.config", "-P -F", "-P KCAT_CONFIG"];

fn with_file(cluster: &Cluster, way: &str, path: &str) -> Command {
    let Some(flags) = way.strip_suffix("KCAT_CONFIG") else {
        return aimed_at(cluster, &format!("{way} {path}"));
    };
    let mut command = aimed_at(cluster, flags);
    command.env("KCAT_CONFIG", path);
    command
}

fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        format!("# C:\\users\r\n\r\n  {}", text.replace('=', " = ").replace('\n', "\r\n \r\n\t"))
            .into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn producer_settings_are_the_same_however_they_are_saved() {
    for way in WAYS {
        for bytes in
            as_people_save(SETTINGS).into_iter().chain([SETTINGS.replace('\n', " \t\n").into()])
        {
            let (cluster, config) = (cluster(), file(&bytes));
            run(&mut with_file(&cluster, way, config.path().to_str().unwrap()), "a").expect(0, &[]);
            let stats = cluster.stats();
            assert_eq!((stats.last_client_id(), stats.last_acks()), (Some("żółć"), Some(1)));
        }
    }
}

#[test]
fn reader_properties_are_the_same_however_they_are_saved() {
    for bytes in as_people_save("parse.key=True \nkey.separator=\\t\\u0020\nnull.marker=ż\n") {
        let (cluster, config) = (cluster(), file(&bytes));
        let path = config.path().to_str().unwrap();
        run(&mut with_file(&cluster, "produce --reader-config", path), "k\t ż").expect(0, &[]);
        assert_eq!(shown(&cluster), [" k ~"]);
    }
}

#[test]
fn what_is_wrong_in_a_file_is_named_with_its_line() {
    let cluster = cluster();
    let check = |way: &str, bytes: &[u8], why: &str| {
        let config = file(bytes);
        let path = config.path().to_str().unwrap();
        run(&mut with_file(&cluster, way, path), "a").expect(1, &[path, why]);
    };
    for way in WAYS {
        check(way, b"# comment\r\n\r\nlinger = 5\r\n", "line 3: unknown setting");
        check(way, b"acks=1\nclient.id=caf\xe9\n", "line 2: this is not UTF-8");
        run(&mut with_file(&cluster, way, "missing.conf"), "a").expect(1, &["cannot be read"]);
    }
    let way = "produce --reader-config";
    check(way, b"\nparse.keys=true\n", "line 2: unknown reader property");
    check(
        way,
        b"parse.key=true\r\nnull.marker=NULL \r\n",
        r#"line 2: null.marker="NULL " ends in a space"#,
    );
    assert_eq!(cluster.stats().connections(), 0);
}

#[test]
fn a_backslash_is_an_escape_only_in_javas_files() {
    for (way, id) in [("produce --command-config", "ab:c"), ("-P -F", r"a\b:c")] {
        let (cluster, config) = (cluster(), file(r"client.id=a\b\:c"));
        run(&mut with_file(&cluster, way, config.path().to_str().unwrap()), "a").expect(0, &[]);
        assert_eq!(cluster.stats().last_client_id(), Some(id));
    }
}
