//! Idempotent and transactional load on three real brokers, which are killed, frozen, restarted and
//! cut off. It needs `scripts/kafka.sh up 3`, and the cluster to itself.
//!
//! `KURING_CHAOS_SECONDS` (60) says for how long new rounds of faults begin, and
//! `KURING_CHAOS_SEED` (1) orders them.

mod support;

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use support::real::{Kafka, cluster};
use support::*;

/// Short enough that requests to a frozen broker are sent again while it still has them.
const SETTINGS: &[(&str, &str)] = &[("request.timeout.ms", "3000")];
const REST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Kill,
    Restart,
    Freeze,
    /// For less than the controller takes to notice.
    Stall,
    CutConnection,
}

#[test]
fn nothing_is_lost_doubled_or_reordered() {
    assert_eq!(cluster().broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    let seconds = number_from_environment("KURING_CHAOS_SECONDS").unwrap_or(60);
    let seed = number_from_environment("KURING_CHAOS_SEED").unwrap_or(1);
    let config = || TopicConfig::new(6).replicas(3).set("min.insync.replicas", 2);
    let [plain, transacted] = &[(); 2].map(|()| Rig::with_topic(Driver::io_uring(), config()));
    let mut chaos = Chaos {
        rigs: [plain, transacted],
        random: fastrand::Rng::with_seed(seed),
        counts: BTreeMap::new(),
    };

    // A thread sends under 1,000 records a second, and the last round may outlast the time.
    let load =
        Load { rig: plain, settings: SETTINGS, rest: REST, lane_len: (seconds + 300) * 1000 };
    let (began, is_over) = (Instant::now(), AtomicBool::new(false));
    let (audit, rounds) = thread::scope(|scope| {
        let rounds = scope.spawn(|| Rounds::run(transacted, SETTINGS, REST, &is_over));
        let ending = RaiseOnDrop(&is_over);
        let audit = load.run(|_| chaos.run(Duration::from_secs(seconds)));
        drop(ending);
        (audit, rounds.join().unwrap())
    });
    let lasted = began.elapsed();
    transacted.cluster.wait_for_markers(&transacted.topic).unwrap();

    let (fates, [committed, abandoned, failed]) = (audit(), rounds.audit(transacted));
    println!(
        "{lasted:.0?} with {:?}\nrecords: {fates:?}\ntransactions: {committed} committed, \
         {abandoned} aborted on purpose, {failed} aborted on advice",
        chaos.counts
    );
    assert_eq!(fates, Fates { written: fates.written.max(1), ..Fates::default() });
    assert!(committed > 0);
}

struct Chaos<'a> {
    rigs: [&'a Rig; 2],
    random: fastrand::Rng,
    counts: BTreeMap<Trouble, usize>,
}

impl Chaos<'_> {
    /// One broker is in trouble at a time, so that the cluster keeps what it has acknowledged.
    fn run(&mut self, duration: Duration) {
        let began = Instant::now();
        while began.elapsed() < duration {
            let mut troubles = [Trouble::Kill, Trouble::Restart, Trouble::Freeze, Trouble::Stall];
            self.random.shuffle(&mut troubles);
            for trouble in troubles {
                self.cut_connections_for(1000..3000);
                self.strike(trouble);
                *self.counts.entry(trouble).or_default() += 1;
                self.rigs
                    .iter()
                    .for_each(|rig| rig.cluster.wait_until_settled(&rig.topic).unwrap());
            }
        }
    }

    fn strike(&mut self, trouble: Trouble) {
        // Leaders do not return by themselves, so a broker drawn at random would often be idle.
        let rig = self.rigs[self.random.usize(..2)];
        let (kafka, partition) = (&rig.cluster, self.random.i32(0..6));
        let broker = match self.random.u8(..3) {
            0 => kafka.transaction_coordinator(&self.rigs[1].topic).unwrap(),
            _ => kafka.leader(&rig.topic, partition).unwrap().unwrap(),
        };
        println!("{trouble:?} broker {broker}");
        match trouble {
            Trouble::Kill => kafka.stop_broker(broker).unwrap(),
            Trouble::Restart => kafka.shut_down_broker(broker).unwrap(),
            _ => kafka.pause_broker(broker).unwrap(),
        }
        self.cut_connections_for(match trouble {
            Trouble::Freeze => 5000..10_000,
            Trouble::Kill => 1..6000,
            _ => 1..3000,
        });
        match trouble {
            Trouble::Kill | Trouble::Restart => kafka.start_broker(broker).unwrap(),
            _ => kafka.resume_broker(broker).unwrap(),
        }
    }

    fn cut_connections_for(&mut self, millis: std::ops::Range<u64>) {
        let end = Instant::now() + Duration::from_millis(self.random.u64(millis));
        while Instant::now() < end {
            thread::sleep(Duration::from_millis(self.random.u64(..600)));
            let cut = self.random.choice(self.connections());
            let is_cut = cut.is_some_and(|socket| socket.shutdown(Shutdown::Both).is_ok());
            *self.counts.entry(Trouble::CutConnection).or_default() += usize::from(is_cut);
        }
    }

    /// Copies of this process's own sockets to the brokers.
    fn connections(&self) -> Vec<socket2::Socket> {
        let process = pidfd_open(getpid(), PidfdFlags::empty()).unwrap();
        let brokers = self.rigs[0].cluster.bootstrap();
        let connection = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.parse().ok()?;
            let copy = pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok()?;
            let socket = socket2::Socket::from(copy);
            let peer = socket.peer_addr().ok()?.as_socket()?.to_string();
            brokers.split(',').any(|broker| broker == peer).then_some(socket)
        };
        fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(connection).collect()
    }
}
