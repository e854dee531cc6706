//! The command against the cluster that `scripts/kafka.sh up N` started, beside Kafka's own tools.

mod support;

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use kuring_testkit::internal::RealKafka;
use regex_lite::Regex;
use support::{kuring, run};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");

struct Topic {
    name: String,
    bootstrap: String,
}

impl Topic {
    fn create(purpose: &str, partitions: i32) -> Self {
        let kafka = RealKafka::attach(SCRIPT).unwrap();
        let name =
            format!("cli-{purpose}-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        kafka.create_topic(&name, partitions).unwrap();
        Self { name, bootstrap: kafka.bootstrap() }
    }

    fn flags(&self) -> [&str; 4] {
        ["--bootstrap-server", &self.bootstrap, "--topic", &self.name]
    }

    fn read_with_kcat(&self, format: &str) -> Vec<u8> {
        let mut kcat = Command::new("kcat");
        kcat.args(["-C", "-e", "-q", "-X", "check.crcs=true", "-f", format]);
        let output = kcat.args(["-b", &self.bootstrap, "-t", &self.name]).output();
        let output = output.expect("these tests need kcat");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Each record's partition, offset, key and value, with lengths that tell null from empty.
    fn contents(&self) -> Vec<String> {
        let dump = String::from_utf8(self.read_with_kcat("%p %o %K %S [%k] [%s]\n")).unwrap();
        let mut records: Vec<_> = dump.split_terminator('\n').map(str::to_owned).collect();
        records.sort();
        records
    }
}

/// The command follows the tools of the script's default release, whichever one the brokers run.
fn java_tool(class: &str) -> Command {
    let mut command = Command::new(SCRIPT);
    command.env_remove("KAFKA_VERSION");
    command.arg("tool").arg(format!("org.apache.kafka.tools.{class}"));
    command
}

#[test]
fn a_file_goes_in_over_io_uring_and_kcat_reads_it_back_unchanged() {
    let (topic, path) = (Topic::create("file", 1), format!("{ROOT}/Cargo.lock"));
    let mut command = kuring("produce --command-property io.backend=io_uring");
    run(command.args(topic.flags()).arg(&path), "").expect(0, &["backend io_uring"]);
    assert!(topic.read_with_kcat("%s\n") == fs::read(path).unwrap());
}

#[test]
fn bytes_that_are_not_text_come_back_unchanged() {
    let topic = Topic::create("bytes", 1);
    let bytes: Vec<u8> = (0..=255).filter(|byte| *byte != b'\r').chain([b'\n']).collect();
    run(kuring("produce").args(topic.flags()), &bytes).expect(0, &[]);
    assert_eq!(topic.read_with_kcat("%s\n"), bytes);
}

#[test]
fn lines_land_as_the_console_producers_do() {
    let awkward = "\u{feff}bom\r\nlf\n\n\r\nlone\rcr\r\r\n  spaces \t\n\0żółć\u{2028}\u{85}\nlast";
    let input = format!("{awkward}\n{}{awkward}", fs::read_to_string(SCRIPT).unwrap());
    assert!(compare("lines", 1, &[], &input, 0) > 200);
}

#[test]
fn keys_land_where_the_console_producers_do() {
    let keyed: String =
        (0..100).map(|number| format!("key-{}::{number}\r\n", number % 17)).collect();
    let input = format!("{keyed}::no key\nno value::\na::b::c\nno separator\nnever::sent\n");
    let flags = ["--reader-property", "parse.key=true", "--reader-property", "key.separator=::"];
    assert_eq!(compare("keys", 5, &flags, &input, 1), 103);
}

#[test]
fn perf_prints_what_the_java_tool_prints() {
    let topic = Topic::create("perf", 1);
    let flags = "--num-records 2000 --record-size 100 --throughput 1000 --warmup-records 500 \
                 --reporting-interval 100 --command-property acks=1 linger.ms=1";
    // Whole numbers become N, and each decimal place becomes a d.
    let numbers = Regex::new(r"\d+(\.\d+)?\b").unwrap();
    let [ours, theirs] = [kuring("perf"), java_tool("ProducerPerformance")].map(|mut tool| {
        tool.args(topic.flags()).args(flags.split_whitespace());
        let stdout = run(&mut tool, "").expect(0, &[]).stdout;
        let forms = numbers.replace_all(&stdout, |number: &regex_lite::Captures<'_>| {
            format!("N{}", "d".repeat(number.get(1).map_or(0, |places| places.len() - 1)))
        });
        forms.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
    });
    // The Java tool leaves this line out if its steady state ends within one interval.
    let timely = |form: &&String| *form != "In steady state.";
    assert!(ours.iter().filter(timely).eq(theirs.iter().filter(timely)), "{ours:#?} {theirs:#?}");
    assert_eq!(topic.read_with_kcat("%S\n"), "100\n".repeat(4000).as_bytes());
}

/// Gives both tools the same flags and input, and returns how many records each wrote.
fn compare(purpose: &str, partitions: i32, flags: &[&str], input: &str, code: i32) -> usize {
    let [ours, theirs] = [kuring("produce"), java_tool("ConsoleProducer")].map(|mut tool| {
        let topic = Topic::create(purpose, partitions);
        run(tool.args(topic.flags()).args(flags), input).expect(code, &[]);
        topic.contents()
    });
    assert_eq!(ours, theirs);
    ours.len()
}
