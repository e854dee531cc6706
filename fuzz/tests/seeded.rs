//! The fuzz targets' checks on seeded random bytes.

use std::panic::{RefUnwindSafe, catch_unwind};

use kuring_core::accumulator::Sink;
use kuring_core::types::record::Record;
use kuring_fuzz::buffer_files::{self, Opened, SAMPLE};
use kuring_fuzz::one_broker::OneBroker;
use kuring_fuzz::responses::{HeapMeter, check_parsers, check_sender, check_transactions};
use kuring_fuzz::{rebuilding, record_encoding};

const METER: HeapMeter = |work| allocation_counter::measure(work).bytes_max;

/// What `check` returns for each of `count` inputs, whose bytes come from `byte`.
fn run<T>(
    count: u64,
    len_max: usize,
    byte: fn(&mut fastrand::Rng) -> u8,
    check: impl Fn(&[u8]) -> T + RefUnwindSafe,
) -> Vec<T> {
    let run_one = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes: Vec<_> = (0..random.usize(..=len_max)).map(|_| byte(&mut random)).collect();
        catch_unwind(|| check(&bytes)).unwrap_or_else(|_| panic!("seed {seed} failed"))
    };
    (0..count).map(run_one).collect()
}

fn any_byte(random: &mut fastrand::Rng) -> u8 {
    random.u8(..)
}

#[test]
fn the_independent_reader_gives_back_what_was_sent() {
    let records = run(300, 4096, any_byte, record_encoding::check);
    assert!(records.iter().filter(|count| **count > 10).count() > 200, "the cases are too small");
    assert!(records.iter().any(|count| *count > 8192), "no case has a long run of records");
}

#[test]
fn rebuilding_fails_only_the_records_that_are_at_fault() {
    let cases = run(1000, 2048, any_byte, rebuilding::check);
    let is_mixed = |case: &&rebuilding::Counts| case.written * case.too_large * case.invalid > 0;
    assert!(cases.iter().filter(is_mixed).count() > 100, "the cases are too tame");
}

#[test]
fn a_response_past_the_limit_is_refused_and_one_within_it_gets_no_memory_in_advance() {
    const LIMIT: u32 = 64 << 20;
    for (claimed, phrase) in [(LIMIT + 1, "67108865 bytes"), (LIMIT, "request.timeout.ms")] {
        let settings =
            [("buffer.memory", "65536"), ("request.timeout.ms", "1000"), ("retries", "0")];
        let mut rig = OneBroker::new(&settings, Sink::None, Default::default());
        rig.ready().unwrap();
        rig.tap(Box::new(move |_, answer| Some([&claimed.to_be_bytes(), &answer[4..]].concat())));
        let receipt = rig.append(&Record::new("value")).unwrap();
        let held = METER(&mut || drop(rig.flush()));
        let error = receipt.result().unwrap().unwrap_err();
        assert!(held < 100_000 && error.to_string().contains(phrase), "{held} bytes; {error}");
    }
}

#[test]
fn parsers_take_any_bytes_in_bounded_memory() {
    // Small bytes make lengths that fit, and so lead deep into a response.
    let mostly_small = |random: &mut fastrand::Rng| match random.u8(..8) {
        0 => random.u8(..),
        1..4 => random.u8(..4),
        _ => 0,
    };
    run(10_000, 300, mostly_small, |bytes| check_parsers(bytes, METER));
}

#[test]
fn a_sender_gives_every_record_an_outcome_whatever_it_is_told() {
    assert_eq!(check_sender(&[], METER), 0, "records failed on a healthy broker");
    let failed = run(2000, 200, any_byte, |bytes| check_sender(bytes, METER));
    assert!(failed.iter().any(|count| *count > 0), "no spoiled answer reached a record");
}

#[test]
fn a_transactions_calls_return_whatever_the_sender_is_told() {
    assert_eq!(check_transactions(&[], METER), 0, "transactions failed on a healthy broker");
    let failed = run(2000, 200, any_byte, |bytes| check_transactions(bytes, METER));
    assert!(failed.iter().any(|count| *count > 0), "no spoiled answer reached a transaction");
}

#[test]
fn any_file_is_refused_untouched_or_opens_and_drains() {
    assert!(
        buffer_files::repaired(SAMPLE) == SAMPLE,
        "the sample is not as the format's page says"
    );
    let whole = buffer_files::check(&[&[0], SAMPLE].concat(), METER);
    assert_eq!(whole, Opened::With(33));
    // No run of the sample was cut short. This says that the first opened with 3 pages and kept 1.
    let (mut cut, first_entry) = (SAMPLE.to_vec(), 86_016);
    (cut[first_entry + 24], cut[first_entry + 32]) = (3, 1);
    let cut = [vec![0], buffer_files::repaired(&cut)].concat();
    assert_eq!(buffer_files::check(&cut, METER), whole);

    // This one says that a batch is for a partition with a number in the thousands.
    let wide = b"\n%\n=91923\xd1%\n=21828\xd1\xc6\nunsplitp6de\xba\x9b@7elivive";
    assert_ne!(buffer_files::check(wide, METER), Opened::Refused);

    let cases = run(1500, 60, any_byte, |bytes| buffer_files::check(bytes, METER));
    let count = |is_it: &dyn Fn(Opened) -> bool| cases.iter().filter(|case| is_it(**case)).count();
    let (refused, kept_all) = (count(&|it| it == Opened::Refused), count(&|it| it == whole));
    assert!(
        refused > 200 && kept_all > 100 && refused + kept_all < 1400,
        "{refused} and {kept_all}"
    );
}
