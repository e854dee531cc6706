//! Kills and fences the example while its input grows, on the Kafka of `scripts/kafka.sh up`.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use kuring::{Producer, Record};
use kuring_testkit::internal::RealKafka;

const KILLS: usize = 50;
const PARTITIONS: i32 = 3;
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn fifty_kills_and_a_zombie_leave_each_record_once() {
    let kafka =
        RealKafka::attach(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kafka.sh")).unwrap();
    let name = format!("exactly-once-{}", UNIX_EPOCH.elapsed().unwrap().as_micros());
    let (bootstrap, input, output) =
        (kafka.bootstrap(), format!("{name}-in"), format!("{name}-out"));
    [&input, &output].into_iter().for_each(|topic| kafka.create_topic(topic, PARTITIONS).unwrap());
    let start = || Running::start([&bootstrap, &input, &output, &name, &name]);
    let (stop_feeding, feeder) = feed(&bootstrap, &input);

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..KILLS {
        let running = start();
        // The others die while they start.
        if random.u8(..5) > 0 {
            running.await_commit();
        }
        thread::sleep(Duration::from_micros(random.u64(..250_000)));
    }

    let mut zombie = start();
    zombie.await_commit();
    let successor = Producer::builder(&bootstrap).transactional_id(&name).build_transactional();
    successor.unwrap().init().unwrap();
    wait_until("the zombie has stopped", || zombie.child.try_wait().unwrap().is_some());
    let last_words = io::read_to_string(zombie.child.stderr.take().unwrap()).unwrap();
    assert!(last_words.contains("the producer is fenced"), "{last_words}");

    drop(stop_feeding);
    let (count, last) = (feeder.join().unwrap(), start());
    let consumed = |partition| kafka.committed_offset(&name, &input, partition).unwrap();
    wait_until("all the input is consumed", || {
        (0..PARTITIONS).filter_map(consumed).map(|at| at.offset() as usize).sum::<usize>() == count
    });
    drop(last);
    kafka.wait_for_markers(&name).unwrap();

    let mut copies = vec![0; count];
    let note = |record: kuring_testkit::Record| {
        let value = str::from_utf8(record.value().unwrap()).unwrap();
        copies[value.strip_prefix("RECORD ").unwrap().parse::<usize>().unwrap()] += 1;
    };
    kafka.for_each_record(&output, note).unwrap();
    assert_eq!(copies.iter().enumerate().find(|(_, copies)| **copies != 1), None);
    let written: usize =
        (0..PARTITIONS).map(|at| kafka.uncommitted_records(&output, at).unwrap().len()).sum();
    assert!(written > count, "no kill struck an open transaction");
    println!("{count} records, each committed once; {} more were aborted", written - count);
}

/// Writes numbered records until the sender is dropped, and returns how many.
fn feed(bootstrap: &str, topic: &str) -> (Sender<()>, JoinHandle<usize>) {
    let producer = Producer::builder(bootstrap).build().unwrap();
    let (topic, (stop, stopped)) = (producer.topic(topic).unwrap(), mpsc::channel());
    let feeder = thread::spawn(move || {
        let mut count = 0;
        while stopped.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
            topic.send(Record::new(&format!("record {count}")).key(&count.to_string())).unwrap();
            count += 1;
        }
        producer.close(PATIENCE).unwrap();
        count
    });
    (stop, feeder)
}

/// The example's process. Dropping it is a SIGKILL.
struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    fn start(arguments: [&str; 5]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_exactly-once"));
        let mut child =
            command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, (tell, lines)) =
            (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| tell.send(line))
        });
        Self { child, lines }
    }

    fn await_commit(&self) {
        assert!(self.lines.recv_timeout(PATIENCE).expect("it commits").starts_with("committed"));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}
