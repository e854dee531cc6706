//! What setters and files put into a builder, seen as the settings that `build` would get.

use std::time::Duration;

use kuring_core::config::Config;
use kuring_core::types::error::{Error, ErrorKind};

use super::{Acks, Builder, Compression};
use crate::producer::Producer;

const CLEAN: &str = "bootstrap.servers=a:1,b:2\nclient.id=caf\u{e9}\nacks=all\nlinger.ms=20\n";

fn config(builder: Builder) -> Config {
    builder.parse_settings().unwrap().0
}

fn builder() -> Builder {
    Producer::builder("localhost:9092")
}

fn from_file(builder: Builder, bytes: impl AsRef<[u8]>) -> Result<Builder, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("producer.properties");
    std::fs::write(&path, bytes).unwrap();
    builder.properties_file(path)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn assert_refused(result: Result<Builder, Error>, mentions: &[&str]) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    let text = error.to_string();
    assert!(mentions.iter().all(|mention| text.contains(mention)), "no {mentions:?} in: {text}");
    text
}

#[test]
fn each_setter_gives_its_key() {
    let typed = builder()
        .client_id("me")
        .idempotence(false)
        .linger(Duration::from_micros(1100))
        .batch_size(1000)
        .buffer_memory(20_000)
        .max_block(Duration::from_micros(1))
        .delivery_timeout(Duration::from_secs(9))
        .request_timeout(Duration::from_secs(8));
    let written = "client.id=me\nenable.idempotence=false\nlinger.ms=1.1\nbatch.size=1000\n\
                   buffer.memory=20000\nmax.block.ms=1\ndelivery.timeout.ms=9000\n\
                   request.timeout.ms=8000";
    assert_eq!(config(typed), config(builder().properties(written).unwrap()));

    for (acks, number) in [(Acks::All, -1), (Acks::Leader, 1), (Acks::None, 0)] {
        assert_eq!(config(builder().acks(acks)).acks, number);
    }
    for (codec, name) in [
        (Compression::None, "none"),
        (Compression::Gzip, "gzip"),
        (Compression::Snappy, "snappy"),
        (Compression::Lz4, "lz4"),
        (Compression::Zstd, "zstd"),
    ] {
        let by_key = builder().set("compression.type", name);
        assert_eq!(builder().compression(codec).settings, by_key.settings);
    }
}

#[test]
fn the_longest_duration_is_endless_where_that_has_a_meaning() {
    let endless = config(builder().max_block(Duration::MAX).delivery_timeout(Duration::MAX));
    assert_eq!(endless.delivery_timeout, Duration::MAX);
    assert_eq!(config(builder().delivery_timeout(Duration::ZERO)).delivery_timeout.as_millis(), 1);
    assert_eq!(endless.block_max, Duration::from_millis(i64::MAX as u64));
    let error = builder().request_timeout(Duration::MAX).build().unwrap_err();
    assert!(error.to_string().contains("from 1 to 2147483647"), "{error}");
}

#[test]
fn a_file_may_hold_the_bootstrap_list_under_either_name() {
    for key in ["bootstrap.servers", "metadata.broker.list"] {
        let builder = from_file(Producer::builder(""), format!("{key}=a:1")).unwrap();
        assert_eq!(config(builder).bootstrap[0].to_string(), "a:1");
    }
}

#[test]
fn a_file_replaces_earlier_values_and_later_ones_replace_it() {
    let text = "retries=soon\nretries=2\nbatch.size=2";
    let builder = from_file(builder().set("retries", 1), text).unwrap().batch_size(3);
    let config = config(builder);
    assert_eq!((config.retries, config.batch_size), (2, Some(3)));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = config(from_file(builder(), CLEAN).unwrap());
    assert_eq!((clean.client_id.as_deref(), clean.bootstrap.len()), (Some("caf\u{e9}"), 2));
    for text in [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}# a comment\n{CLEAN}"),
        CLEAN.replace('=', " = "),
        CLEAN.replace('=', ": "),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replace('\n', "\n# acks=0\n  ! from C:\\users\\me\\\n"),
        CLEAN.replace("all", "ALL"),
        CLEAN.replace(',', ",\\\r\n    "),
        CLEAN.replace('\u{e9}', "\\u00e9").replace(':', "\\:"),
        CLEAN.trim_end().to_owned(),
        format!("{}\\", CLEAN.trim_end()),
    ] {
        assert_eq!(config(from_file(builder(), &text).unwrap()), clean, "{text:?}");
    }
    assert_eq!(config(from_file(builder(), utf16(&format!("\u{feff}{CLEAN}"))).unwrap()), clean);
    let latin1_comment = [b"# Andr\xe9's\r\n", CLEAN.as_bytes()].concat();
    assert_eq!(config(from_file(builder(), latin1_comment).unwrap()), clean);
    assert_eq!(config(from_file(builder(), "").unwrap()), config(builder()));
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    for (line, cause) in [
        (&b"lingr.ms=1"[..], "did you mean linger.ms?"),
        (b"linger.ms=soon", "linger.ms=\"soon\": expected milliseconds"),
        (b"acks=1 # fast", "acks=\"1 # fast\""),
        (b"transaction.two.phase.commit.enable=true", "two-phase"),
        (b"client.id=C:\\users", "\\u escape"),
        (b"client.id=caf\xe9", "not UTF-8"),
        (b"client.id=a\0b", "not UTF-8"),
    ] {
        let bytes =
            [b"# settings\r\nretries=\\\r\n  3\r\n\r\n", line, b"\r\nbatch.size=1"].concat();
        assert_refused(from_file(builder(), bytes), &["producer.properties\", line 5: ", cause]);
    }
    assert_refused(from_file(builder(), utf16("acks=1")), &["line 1", "not UTF-8"]);
    assert_refused(builder().properties("\nack=1"), &["text, line 2", "did you mean acks?"]);
}

#[test]
fn a_secret_in_a_file_is_not_shown() {
    let text = "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2\n";
    let error = assert_refused(from_file(builder(), text), &["line 1", "ssl.keystore.key"]);
    assert!(!error.contains("hunter2") && !error.contains("BEGIN"), "{error}");
}

#[test]
fn a_file_that_is_missing_or_too_large_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.properties");
    assert_refused(builder().properties_file(&path), &["huge.properties", "cannot be read"]);
    assert_refused(builder().properties_file(folder.path()), &["cannot be read"]);

    std::fs::File::create(&path).unwrap().set_len(8 << 30).unwrap();
    assert_refused(builder().properties_file(&path), &["huge.properties", "1 MiB"]);
    let largest = "#".repeat(1 << 20);
    assert_eq!(config(from_file(builder(), &largest).unwrap()), config(builder()));
    assert_refused(from_file(builder(), largest + "#"), &["1 MiB"]);
    let many: String = (0..50_000).map(|number| format!("group.{number}=1\n")).collect();
    assert_refused(from_file(builder(), many), &["line 2001", "at most 2000 keys"]);
}

#[test]
fn a_value_for_tls_or_sasl_is_judged_only_once_the_protocol_is_known() {
    let text = "security.protocol=SSL\nssl.endpoint.identification.algorithm=other";
    let loaded = from_file(builder(), text).unwrap();
    let error = loaded.parse_settings().unwrap_err().to_string();
    assert!(error.contains("ssl.endpoint.identification.algorithm"), "{error}");
    assert_eq!(config(loaded.set("security.protocol", "PLAINTEXT")), config(builder()));
}
