//! The command against the cluster that `scripts/kafka.sh up N` started, beside Kafka's own tools.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Output};
use std::time::SystemTime;

use kuring_testkit::TopicConfig;
use kuring_testkit::internal::RealKafka;
use regex_lite::Regex;
use support::{file, kuring, run, sloppy, without_kcat_files};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");
const TRANSACTIONAL_ID: &str = "cli-kcat";

struct Topic {
    name: String,
    bootstrap: String,
}

impl Topic {
    fn create(purpose: &str, partitions: i32) -> Self {
        let kafka = RealKafka::attach(SCRIPT).unwrap();
        let name =
            format!("cli-{purpose}-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        // With followers, what `acks=1` has confirmed cannot be read until they have it too.
        kafka.create_topic_with(&name, &TopicConfig::new(partitions).replicas(1)).unwrap();
        Self { name, bootstrap: kafka.bootstrap() }
    }

    fn flags(&self) -> [&str; 4] {
        ["--bootstrap-server", &self.bootstrap, "--topic", &self.name]
    }

    fn read_with_kcat(&self, format: &str) -> Vec<u8> {
        self.consume(format).stdout
    }

    fn consume(&self, format: &str) -> Output {
        let mut kcat = kcat("-C -e -d fetch -X check.crcs=true -X fetch.wait.max.ms=10");
        kcat.args(["-f", format]);
        let output = kcat.args(["-b", &self.bootstrap, "-t", &self.name]).output();
        let output = output.expect("these tests need kcat");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output
    }

    fn contents(&self) -> Contents {
        let output = self.consume("%p %o %K %S [%k] [%s] [%h]<end>");
        let dump = output.stdout.escape_ascii().to_string();
        let mut records: Vec<_> = dump.split_terminator("<end>").map(str::to_owned).collect();
        records.sort();
        // librdkafka's log is where a consumer tells how batches were compressed.
        let fetched = Regex::new(r"Enqueue [1-9].* aborted msgsets, (\w+)\)").unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        let codecs = fetched.captures_iter(&log).map(|found| found[1].to_owned()).collect();
        Contents { records, codecs }
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Contents {
    /// Partition, offset, key, value and headers, with lengths that tell null from empty.
    records: Vec<String>,
    codecs: BTreeSet<String>,
}

fn kcat(arguments: &str) -> Command {
    let mut command = Command::new("kcat");
    without_kcat_files(&mut command).args(arguments.split_whitespace());
    command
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
    assert!(compare("lines", 1, &[], &input, 0).records.len() > 200);
}

#[test]
fn keys_land_where_the_console_producers_do() {
    let keyed: String =
        (0..100).map(|number| format!("key-{}::{number}\r\n", number % 17)).collect();
    let input = format!("{keyed}::no key\nno value::\na::b::c\nno separator\nnever::sent\n");
    let flags = ["--reader-property", "parse.key=true", "--reader-property", "key.separator=::"];
    assert_eq!(compare("keys", 5, &flags, &input, 1).records.len(), 103);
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
        forms.lines().map(str::to_owned).collect::<BTreeSet<_>>()
    });
    // The Java tool leaves this line out if its steady state ends within one interval.
    let timely = |form: &&String| *form != "In steady state.";
    assert!(ours.iter().filter(timely).eq(theirs.iter().filter(timely)), "{ours:#?} {theirs:#?}");
    assert_eq!(topic.read_with_kcat("%S\n"), "100\n".repeat(4000).as_bytes());
}

#[test]
fn headers_and_nulls_land_as_the_console_producers_do() {
    let reader = file("parse.key = true\nparse.headers=true\nnull.marker=wrong\n");
    let flags = format!(
        "--reader-config {} --reader-property null.marker=nil --reader-property ignore.error=true",
        reader.path().display()
    );
    let input = "a:1,b:,a:2:3\tk\tv\tw\na:nil\tnil\tnil\nnil\tk\tnil!\nv\n\na,b:1\tv\n\tk\tv\n\
                 ,\tk\tv\n,a:1,,b:2,,\t\t\nnil,\tk\tv\n:\tk\tv\nżółć:ż\tż\tż\nnil\nnil:1\tk\tv\nnever";
    assert_eq!(compare("headers", 1, &words(&flags), input, 1).records.len(), 13);
}

#[test]
fn every_old_flag_means_what_it_does_to_the_console_producer() {
    let config = file("client.id=old\n");
    let flags = format!(
        "--producer.config {} --producer-property linger.ms=1 --property parse.key=true \
         --property key.separator== --property parse.headers=true --property headers.delimiter=## \
         --property headers.separator=\\|+ --property headers.key.separator=-> \
         --line-reader org.apache.kafka.tools.LineMessageReader --compression-codec --sync \
         --batch-size 100 --max-partition-memory-bytes 50000 --max-block-ms 50000 \
         --max-memory-bytes 5000000 --message-send-max-retries 9 --metadata-expiry-ms 9000 \
         --request-required-acks 1 --request-timeout-ms 30000 --retry-backoff-ms 50 \
         --socket-buffer-size 65536 --timeout 2",
        config.path().display()
    );
    // A batch that would not shrink is sent uncompressed.
    let value = "v=".repeat(200);
    let input: String =
        (0..30).map(|number| format!("a->1||b->{number}##k{number}={value}\n")).collect();
    let landed = compare("old", 7, &words(&flags), &input, 0);
    assert_eq!((landed.records.len(), landed.codecs), (30, ["gzip".to_owned()].into()));
}

#[test]
fn codecs_are_the_console_producers() {
    for codec in ["snappy", "lz4", "zstd"] {
        let landed = compare("codec", 1, &["--compression-codec", codec], &"a".repeat(999), 0);
        assert_eq!(landed.codecs, [codec.to_owned()].into());
    }
}

#[test]
fn records_are_split_as_kcat_splits_them() {
    let input = b"a:1\r\n\n:b;c:;;:\n=k=v\x1e\xff\x00\\q::x::y\n:\nk:\n-last";
    for flags in [
        "",
        "-K:",
        "-K: -Z",
        "-Z",
        "-ZK: -k fixed",
        "-K=",
        "-K -",
        "-K :: -D ;",
        // kcat 1.7.1 does not honour the \r that its help lists.
        r"-D \x0d\n -K \x3a",
        r"-D\x1e -K\q",
        "-c 2",
        "-c 0 -e -u -q",
        "-H a=1 -H b -H a= -H c=d=e",
        &format!("-X transactional.id={TRANSACTIONAL_ID} -m 60"),
    ] {
        assert!(compare_with_kcat(1, &format!("-P {flags}"), input).records.len() > 1, "{flags}");
    }
}

#[test]
fn keys_land_where_kcats_do() {
    let input: String = (0..200).map(|number| format!("key-{number}:{number}\n")).collect();
    let config = file("# Java's placement\npartitioner=murmur2_random\n");
    let config = config.path().display();
    let placements: BTreeSet<_> = [
        "-PK:".to_owned(),
        "-K: -P -p 3".to_owned(),
        "-qP -k fixed -p -1".to_owned(),
        "-K: -X topic.partitioner=fnv1a -P".to_owned(),
        format!("-P -K: -X partitioner=fnv1a -F {config}"),
        format!("-P -K: -F {config} -X partitioner=fnv1a"),
    ]
    .iter()
    .map(|flags| compare_with_kcat(15, flags, input.as_bytes()).records)
    .collect();
    assert_eq!(placements.len(), 5);
}

#[test]
fn files_and_codecs_are_kcats() {
    let (text, empty) = (file(format!("k:{0}\n{0}\n", "a".repeat(999))), file(""));
    let (text, empty) = (text.path().display(), empty.path().display());
    let whole = compare_with_kcat(1, &format!("{text} {empty} -P -K: -k key -c 1 {text}"), b"");
    assert_eq!((whole.records.len(), whole.codecs), (2, ["uncompressed".to_owned()].into()));
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let landed = compare_with_kcat(1, &format!("-P -K: -z {codec} -l {text}"), b"");
        assert_eq!((landed.records.len(), landed.codecs), (2, [codec.to_owned()].into()));
    }
}

#[test]
fn slips_give_the_records_that_they_give_in_the_other_tools() {
    for case in &sloppy::CONSOLE_PRODUCER {
        let landed = compare("slips", 1, case.flags, case.input, 0);
        assert_eq!(landed.records.len(), case.records.len());
    }
    for case in &sloppy::KCAT {
        let [ours, theirs] = [kuring(""), kcat("")].map(|mut tool| {
            let topic = Topic::create("slips", 1);
            tool.args(["-b", &topic.bootstrap, "-t", &topic.name]).args(case.flags);
            run(&mut tool, case.input).expect(0, &[]);
            topic.contents()
        });
        assert_eq!((ours.records.len(), ours), (case.records.len(), theirs), "{:?}", case.flags);
    }
}

fn words(flags: &str) -> Vec<&str> {
    flags.split_whitespace().collect()
}

/// Gives the same flags and input to `kuring produce` and to Java's tool.
fn compare(purpose: &str, partitions: i32, flags: &[&str], input: &str, code: i32) -> Contents {
    let [ours, theirs] = [kuring("produce"), java_tool("ConsoleProducer")].map(|mut tool| {
        let topic = Topic::create(purpose, partitions);
        run(tool.args(topic.flags()).args(flags), input).expect(code, &[]);
        topic.contents()
    });
    assert_eq!(ours, theirs);
    ours
}

fn compare_with_kcat(partitions: i32, flags: &str, input: &[u8]) -> Contents {
    let [ours, theirs] = [kuring(flags), kcat(flags)].map(|mut tool| {
        let topic = Topic::create("kcat", partitions);
        run(tool.args(["-b", &topic.bootstrap, "-t", &topic.name]), input).expect(0, &[]);
        if flags.contains(TRANSACTIONAL_ID) {
            // A commit returns before consumers can see its records.
            RealKafka::attach(SCRIPT).unwrap().wait_for_markers(TRANSACTIONAL_ID).unwrap();
        }
        topic.contents()
    });
    assert_eq!(ours, theirs, "{flags}");
    ours
}
