//! What a buffer file holds at each moment of a burst.
#![allow(unsafe_code)]

use std::sync::mpsc;

use kuring_core::accumulator::{Receipts, Sink, Unsent};
use kuring_core::buffer_file::{BootId, MemoryFile, OpenFile, Opening, inspect};
use kuring_core::types::outcome::QueueId;
use kuring_core::types::record::Record;
use kuring_fuzz::one_broker::{OneBroker, UNIX_MILLIS};
use kuring_fuzz::rig::Clock;
use kuring_testkit::internal::ModelConfig;

/// A program resumes after the last token, so it would lose a record before that one.
#[test]
fn a_crash_leaves_the_first_records_of_a_burst_over_several_partitions() {
    let (file, boot) = (MemoryFile::new(), BootId([1; 16]));
    let check_journal = kuring_core::journal::check;
    let opening =
        Opening { buffer_memory: 1 << 18, boot, seed: 1, journal_len: None, check_journal };
    let open = OpenFile::open(file.storage(), opening).unwrap();
    let broker = ModelConfig { default_partitions: 3, ..Default::default() };
    let settings = [("buffer.memory", "262144"), ("batch.size", "4000")];
    let mut rig = OneBroker::with_file(&settings, Sink::listener(|_, _| ()), broker, Some(open));
    rig.ready().unwrap();

    let (tell, moments) = mpsc::channel();
    let look = move |image: &[u8]| {
        let inventory = inspect(image, boot).unwrap();
        let records = inventory.runs().flat_map(|run| run.records());
        let mut tokens: Vec<_> = records.filter_map(|kept| kept.token).collect();
        tokens.sort_unstable();
        _ = tell.send((tokens, inventory.last_tokens().last()));
    };
    // SAFETY: this test has one thread.
    unsafe { file.watch(look) };
    let record = |token| Record::new("value").partition(token as i32 / 3 % 3).token(token);
    let (mut unsent, (accumulator, topic)) = (Unsent::new((0..30).map(record)), rig.way_in());
    let (clock, mut receipts) = (Clock::with_wall_stopped_at(UNIX_MILLIS), Receipts::default());
    while let Some(alone) =
        topic.append_all(accumulator, (&mut unsent, QueueId::OWN), &clock, &mut receipts)
    {
        rig.append(&alone).unwrap();
    }
    assert!(receipts.count() > 0, "no records were reserved together");

    let moments: Vec<_> = moments.try_iter().collect();
    assert!(moments.len() >= 30);
    for (tokens, last) in moments {
        assert!(tokens.iter().copied().eq(0..tokens.len() as u64), "{tokens:?} has a gap");
        assert_eq!(last, tokens.last().copied());
    }
}
