//! Command lines with slips in them. `real_kafka` gives the same ones to the tools that kuring replaces.

use crate::support::sloppy::{CONSOLE_PRODUCER, KCAT};
use crate::support::*;

#[test]
fn the_console_producers_slips_are_named_and_give_its_records() {
    for case in &CONSOLE_PRODUCER {
        let cluster = cluster();
        run(aimed_at(&cluster, "produce").args(case.flags), case.input).expect(0, case.warnings);
        assert_eq!(shown(&cluster), case.records, "{:?}", case.flags);
    }
}

#[test]
fn kcats_slips_are_named_and_give_its_records() {
    for case in &KCAT {
        let cluster = cluster();
        run(aimed_at(&cluster, "-u").args(case.flags), case.input).expect(0, case.warnings);
        assert_eq!(shown(&cluster), case.records, "{:?}", case.flags);
    }
}

#[test]
fn a_stray_setting_is_named_without_its_value() {
    let flags = "produce --embedded --producer-property acks=1 sasl.password=hunter2";
    let ended = run(&mut kuring(flags), "a").expect(0, &[r#""sasl.password" is ignored"#]);
    assert!(!ended.stderr.contains("hunter2"));
}

#[test]
fn a_separator_keeps_the_space_that_ends_its_line() {
    let (cluster, config) = (cluster(), file("parse.key=true\r\nkey.separator=, \r\ntopic=no\r\n"));
    run(aimed_at(&cluster, "produce").arg("--reader-config").arg(config.path()), "k, v")
        .expect(0, &[r#"key.separator=", " ends in a space"#]);
    assert_eq!(shown(&cluster), [" k v"]);
}

#[test]
fn the_reader_property_topic_beats_the_flag() {
    let cluster = cluster();
    let flags = format!("--topic other --property topic={TOPIC} --bootstrap-server");
    run(kuring(&format!("produce {flags}")).arg(cluster.bootstrap()), "a").expect(0, &[]);
    assert_eq!(values(&cluster), [b"a"]);
}
