//! How coordinators and leaders must treat transactions, on the embedded cluster and real Kafka.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kafka_protocol::messages::TxnOffsetCommitRequest;

use super::batch::{plain, stamped};
use super::transactor::{Kafka, Transactor};
use super::*;

pub type Rule = fn(Transactor<'_>);

pub const ALL: [(&str, Rule); 10] = [
    ("visibility", visibility),
    ("starting", starting),
    ("bumping", bumping),
    ("fencing", fencing),
    ("ending", ending),
    ("joining", joining),
    ("late-writes", late_writes),
    ("timeout", timeout),
    ("offsets", offsets),
    ("members", members),
];

const COMMIT: bool = true;
const ABORT: bool = false;

/// Checks the rules under each version of the protocol that the cluster has.
pub fn check(kafka: &Kafka, rules: &[(&str, Rule)]) {
    let mut broken = Vec::new();
    for version in 1..=kafka.transaction_version() {
        for &(name, rule) in rules {
            let transactor = Transactor::new(kafka, name, version == 2);
            if catch_unwind(AssertUnwindSafe(|| rule(transactor))).is_err() {
                broken.push((name, version));
            }
        }
    }
    assert_eq!(broken, []);
}

fn visibility(mut t: Transactor<'_>) {
    let mut leader = t.kafka.connect(t.leader(0));
    assert_eq!(t.start(), 0);
    assert_eq!([t.write(0, "a"), t.write(1, "b")], [(0, 0); 2]);
    assert_eq!(t.end(COMMIT), 0);
    assert_eq!(t.write(0, "aborted"), (0, 2), "the marker took an offset");
    assert_eq!(t.end(ABORT), 0);
    assert_eq!(produce(&mut leader, &t.name, 0, &plain(&["c"])), (0, 4));
    assert_eq!(t.write(0, "open"), (0, 5));
    assert_eq!(produce(&mut leader, &t.name, 0, &plain(&["behind"])), (0, 6));
    assert_eq!(t.committed(), "0=a 4=c");
    assert_eq!(t.uncommitted(), "0=a 2=aborted 4=c 5=open 6=behind");
    assert_eq!(t.end(COMMIT), 0);
    assert_eq!(t.committed(), "0=a 4=c 5=open 6=behind");
}

fn starting(mut t: Transactor<'_>) {
    for (timeout_ms, code) in [(900_001, 50), (0, 50), (900_000, 0)] {
        t.timeout_ms = timeout_ms;
        assert_eq!(t.start(), code, "{timeout_ms}");
    }
    let (id, epoch) = t.producer;
    assert_eq!((epoch, t.start(), t.producer), (0, 0, (id, 1)));
    let coordinator = t.coordinator();
    for broker in (1..=t.kafka.broker_count()).filter(|&broker| broker != coordinator) {
        assert_eq!(t.init_once(broker), 16);
    }
    t.producer.0 += 1_000_000;
    assert_eq!((t.add_partitions(&[0]), t.add_offsets(), t.end(ABORT)), (vec![49], 49, 49));
    assert_eq!((t.produce(0, "a", 11).0, t.bump()), (49, 90));
}

fn bumping(mut t: Transactor<'_>) {
    assert_eq!(t.start(), 0);
    let (id, before) = (t.producer.0, t.clone());
    assert_eq!((t.bump(), t.producer), (0, (id, 1)));
    let mut resent = before.clone();
    assert_eq!((resent.bump(), resent.producer), (0, (id, 1)));
    assert_eq!((t.bump(), before.clone().bump()), (0, 90));

    assert_eq!(t.write(0, "a").0, 0);
    assert_eq!(t.init_once(t.coordinator()), 51);
    assert!(!t.is_open(), "a bump aborts its own open transaction");
}

fn fencing(mut zombie: Transactor<'_>) {
    assert_eq!((zombie.start(), zombie.write(0, "zombie")), (0, (0, 0)));
    let mut t = zombie.clone();
    t.producer = (-1, -1);
    assert_eq!(t.init_once(t.coordinator()), 51);
    assert_eq!((t.start(), t.producer), (0, (zombie.producer.0, 2)));

    let version = if t.is_v2 { 12 } else { 11 };
    assert_eq!([0, 1].map(|partition| zombie.produce(partition, "late", version).0), [47; 2]);
    assert_eq!((zombie.add_partitions(&[1]), zombie.add_offsets()), (vec![90], 90));
    assert_eq!(zombie.commit_offsets(&zombie.offset_request(1)), 47);
    assert_eq!([zombie.end(COMMIT), zombie.end(ABORT), zombie.bump()], [90; 3]);
    assert_eq!((t.write(0, "a"), t.end(COMMIT)), ((0, 2), 0));
    assert_eq!(t.committed(), "2=a");
}

fn ending(mut t: Transactor<'_>) {
    assert_eq!((t.start(), t.end(COMMIT)), (0, 48), "there is nothing to commit");
    assert_eq!(t.end(ABORT), if t.is_v2 { 0 } else { 48 });
    for outcome in [COMMIT, ABORT] {
        assert_eq!(t.write(0, "a").0, 0);
        let (before, mut resent) = (t.clone(), t.clone());
        assert_eq!(t.end(outcome), 0);
        assert_eq!(t.producer.1, before.producer.1 + i16::from(t.is_v2));
        assert_eq!(before.clone().end(!outcome), 48);
        assert_eq!((resent.end(outcome), resent.producer), (0, t.producer));
    }
    assert_eq!(t.end(COMMIT), 48);
}

fn joining(mut t: Transactor<'_>) {
    assert_eq!(t.start(), 0);
    assert_eq!([10, 11].map(|version| t.produce(0, "a", version).0), [48, 120]);
    assert_eq!(t.add_partitions(&[0, 2]), [55, 3]);
    assert!(!t.is_open());
    t.sequences[1] = 5;
    assert_eq!(t.write(1, "a").0, if t.is_v2 { 45 } else { 0 }, "version 2 starts at 0");
    assert_eq!(t.write(0, "a"), (0, 0));
    let outside = stamped(t.producer.0, t.producer.1, 1, &["b"]);
    assert_eq!(produce(&mut t.kafka.connect(t.leader(0)), &t.name, 0, &outside).0, 48);
    t.sequences[0] = 0;
    assert_eq!(t.write(0, "a"), (0, 0), "a duplicate");
    t.sequences[0] = 2;
    assert_eq!(t.write(0, "c").0, 45);
    assert_eq!(t.end(ABORT), 0);
}

fn late_writes(mut t: Transactor<'_>) {
    assert_eq!((t.start(), t.write(0, "a")), (0, (0, 0)));
    let mut late = t.clone();
    assert_eq!(t.end(ABORT), 0);
    let (version, code) = if t.is_v2 { (12, 47) } else { (11, 120) };
    assert_eq!(late.produce(0, "late", version).0, code);
    // Under version 1 only a new epoch keeps it out of the next transaction.
    assert_eq!(t.write(1, "b").0, 0);
    assert_eq!(t.add_partitions(&[0]), [0]);
    assert_eq!(late.produce(0, "late", version).0, if t.is_v2 { 47 } else { 0 });
    assert_eq!(t.end(ABORT), 0);
}

fn timeout(mut t: Transactor<'_>) {
    t.timeout_ms = 1500;
    assert_eq!((t.start(), t.add_partitions(&[0])), (0, vec![0]));
    eventually(|| !t.is_open());
    let version = if t.is_v2 { 12 } else { 11 };
    assert_eq!((t.produce(0, "late", version).0, t.add_partitions(&[1])), (47, vec![90]));
    assert_eq!(t.end(COMMIT), if t.is_v2 { 48 } else { 90 });
    assert_eq!(t.end(ABORT), if t.is_v2 { 0 } else { 90 });
    if t.is_v2 {
        assert_eq!((t.producer.1, t.write(0, "a")), (1, (0, 1)), "the abort gave it the new epoch");
    }
}

fn offsets(mut t: Transactor<'_>) {
    assert_eq!(t.start(), 0);
    assert_eq!(t.commit_offsets(&t.offset_request(1)), if t.is_v2 { 0 } else { 120 });
    for (offset, outcome, before) in [(5, COMMIT, None), (9, ABORT, Some(5))] {
        assert_eq!(if t.is_v2 { 0 } else { t.add_offsets() }, 0);
        assert_eq!(t.commit_offsets(&t.offset_request(offset)), 0);
        assert_eq!(t.committed_offset().map(|found| found.offset()), before);
        assert_eq!(t.end(outcome), 0);
    }
    let found = t.committed_offset().unwrap();
    assert_eq!((found.offset(), found.leader_epoch(), found.metadata()), (5, 0, "note"));

    assert_eq!(t.add_offsets(), 0);
    let [mut unknown, mut wordy] = [1, 1].map(|offset| t.offset_request(offset));
    unknown.topics[0].partitions[0].partition_index = 2;
    wordy.topics[0].partitions[0].committed_metadata = Some("x".repeat(4097).into());
    assert_eq!([t.commit_offsets(&unknown), t.commit_offsets(&wordy)], [3, 12]);
    assert_eq!(t.end(ABORT), 0);
}

fn members(mut t: Transactor<'_>) {
    assert_eq!((t.start(), t.add_offsets()), (0, 0));
    let code = |generation, member: &str, instance: Option<&'static str>| {
        let request: TxnOffsetCommitRequest = t.offset_request(1).with_generation_id(generation);
        let request = request.with_member_id(member.to_owned().into());
        t.commit_offsets(&request.with_group_instance_id(instance.map(Into::into)))
    };
    let no_such_group = if t.kafka.transaction_version() == 2 { 22 } else { 25 };
    assert_eq!(code(3, "nobody", None), no_such_group);
    let old = t.kafka.join_group(&t.name, None);
    assert_eq!(code(old.generation(), old.member_id(), None), 0);
    let new = t.kafka.join_group(&t.name, Some("pod"));
    let (generation, member) = (new.generation(), new.member_id());
    let codes = [
        code(old.generation(), old.member_id(), None),
        code(old.generation(), member, Some("pod")),
        code(generation, old.member_id(), Some("pod")),
        code(generation, member, Some("another")),
        code(generation, member, Some("pod")),
        code(-1, "", None),
    ];
    assert_eq!(codes, [25, 22, 82, 25, 0, 0]);
    assert_eq!(t.end(ABORT), 0);
}

/// Apart from the rest, because real Kafka takes long to get there.
pub fn exhaustion(mut t: Transactor<'_>) {
    t.kafka.use_up_epochs(&t.name, 0);
    assert_eq!((t.start(), t.producer.1), (0, 32766));
    assert_eq!(t.write(0, "a"), (0, 0));
    let mut resent = t.clone();
    let old_id = t.producer.0;
    assert_eq!([t.end(COMMIT), resent.end(COMMIT)], [0; 2]);
    if !t.is_v2 {
        assert_eq!([t.bump(), resent.bump()], [0; 2]);
    }
    assert!(t.producer.0 > old_id && t.producer.1 == 0, "{:?}", t.producer);
    assert_eq!(resent.producer, t.producer);
    assert_eq!((t.write(0, "b"), t.end(COMMIT)), ((0, 2), 0));
    assert_eq!(t.committed(), "0=a 2=b");
}
