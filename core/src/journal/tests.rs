use super::entry::*;
use crate::config::Compression;
use crate::protocol::batch::BatchSequence;
use crate::types::error::Fate;

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes
}

fn sent() -> (SentHead, Vec<Part>) {
    let head = SentHead {
        topic_id: [7; 16],
        acknowledged_until: Some(9),
        broker_sets_time: true,
        is_gap_final: false,
        is_gap_sure: true,
    };
    let sequence = BatchSequence { producer_id: 5, epoch: 2, sequence: 40, transactional: false };
    let first = Part {
        stamp: 1 << 40,
        records: 3..65535,
        count: 12,
        sequence: Some(sequence),
        compression: Compression::Zstd(-5),
        doubt: Some(PartDoubt {
            first_record: 1,
            sent_at: 1 << 41,
            was_changed: true,
            was_renumbered: false,
        }),
        precedes_gap: false,
        is_trial: true,
        is_failing: true,
    };
    let second =
        Part { sequence: None, doubt: None, precedes_gap: true, is_trial: false, ..first.clone() };
    (head, vec![first, second])
}

#[test]
fn each_entry_reads_back_and_has_its_predicted_length() {
    let (head, parts) = sent();
    let bytes = written(|out| write_sent(out, ("t", 3), head, parts.iter().cloned()));
    assert_eq!(bytes.len(), sent_len("t", 2));
    assert_eq!(Entry::read(&bytes), Some(Entry::Sent { topic: "t", partition: 3, head, parts }));

    for count in [1, 2, 7, 8, 256, 100_000] {
        let partitions: Vec<_> =
            (0..77).map(|at| (at % 5 > 0).then_some((count - 1) / (at / 2 + 1))).collect();
        let bytes = written(|out| write_placed(out, 8, &partitions));
        assert_eq!(bytes.len(), placed_len(77, count as usize));
        assert_eq!(Entry::read(&bytes), Some(Entry::Placed { stamp: 8, partitions }));
    }

    let (failed, unknown) = (Progress::Failed(Fate::NotWritten), Progress::Failed(Fate::Unknown));
    let records = vec![Progress::Done, failed, Progress::Pending, unknown, failed];
    let bytes = written(|out| write_progress(out, 8, &records));
    assert_eq!(bytes.len(), progress_len(5));
    assert_eq!(Entry::read(&bytes), Some(Entry::Progress { stamp: 8, records }));

    let bytes = written(|out| write_change(out, 8, unknown, &[0, 1, 2, 9, 65534]));
    let records = vec![0..3, 9..10, 65534..65535];
    assert_eq!(Entry::read(&bytes), Some(Entry::Change { stamp: 8, progress: unknown, records }));

    let after = Order { session: 2, is_direct: true, stamp: 8, index: 4 };
    let bytes = written(|out| write_cutoff(out, "t", None, after));
    assert_eq!(bytes.len(), cutoff_len("t"));
    assert_eq!(Entry::read(&bytes), Some(Entry::Cutoff { topic: "t", partition: None, after }));

    let long = "é".repeat(200);
    let bytes = written(|out| write_cluster(out, abridged(&long)));
    assert_eq!(Entry::read(&bytes), Some(Entry::Cluster(&long[..254])));
}

#[test]
fn an_entry_that_is_unknown_cut_short_or_too_long_is_refused() {
    let (head, parts) = sent();
    let bytes = written(|out| write_sent(out, ("t", 3), head, parts.into_iter()));
    assert_eq!(Entry::read(&bytes[..bytes.len() - 1]), None);
    assert_eq!(Entry::read(&[&bytes[..], &[0]].concat()), None);
    assert_eq!(Entry::read(&[&[7], &bytes[1..]].concat()), None);
    assert_eq!(Entry::read(&[]), None);
    assert_eq!(Entry::read(&written(|out| write_placed(out, 8, &[Some(100_000)]))), None);
}

/// These bytes follow `docs/buffer-format.md`, and have what the checked-in sample lacks.
#[test]
fn the_entries_of_version_1_keep_their_bytes() {
    let part = |producer: &[u8], first_record: u8, sent_at: i64, flags: u8| {
        let indexes = [3, 0, 255, 255, 12, 0, first_record, 0];
        let (stamp, zstd) = ((1_u64 << 40).to_le_bytes(), [4, 251, 255, 255, 255]);
        [&stamp, &indexes, producer, &zstd, &sent_at.to_le_bytes(), &[flags]].concat()
    };
    let bytes = [
        &[2, 1, b't', 3, 0, 0, 0][..],
        &[7; 16],
        &[9, 0, 0, 0, 0, 0, 0, 0, 1 | 4],
        &part(&[5, 0, 0, 0, 0, 0, 0, 0, 2, 0, 40, 0, 0, 0], 1, 1 << 41, 1 | 2 | 16 | 32),
        &part(&[255; 14], 0, 0, 8 | 32),
    ]
    .concat();
    let (head, parts) = sent();
    assert_eq!(Entry::read(&bytes), Some(Entry::Sent { topic: "t", partition: 3, head, parts }));

    let (failed, unknown) = (Progress::Failed(Fate::NotWritten), Progress::Failed(Fate::Unknown));
    let records = vec![Progress::Done, failed, Progress::Pending, unknown, failed];
    let bytes = [4, 8, 0, 0, 0, 0, 0, 0, 0, 5, 0, 2, 0b1100_1001, 0b10];
    assert_eq!(Entry::read(&bytes), Some(Entry::Progress { stamp: 8, records }));

    let after = Order { session: 2, is_direct: true, stamp: 8, index: 4 };
    let (session, stamp) = (2_u64.to_le_bytes(), 8_u64.to_le_bytes());
    let bytes = [&[6, 1, b't'][..], &[255; 4], &session, &[1], &stamp, &[4, 0]].concat();
    assert_eq!(Entry::read(&bytes), Some(Entry::Cutoff { topic: "t", partition: None, after }));
}
