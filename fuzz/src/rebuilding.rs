//! Batches are split for a topic's size limit, and rebuilt without withdrawn and refused records.
//! Only the records that are at fault may fail, and the rest must arrive whole and in order.

use arbitrary::{Result, Unstructured};
use kuring_core::accumulator::Sink;
use kuring_core::types::error::{ErrorKind, Fate};
use kuring_core::types::record::Record;
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::ModelConfig;

use crate::content::Content;
use crate::one_broker::{OneBroker, TOPIC};
use crate::{any_compression, any_kafka_version, any_one_of};

const RECORDS_MAX: usize = 100;
/// More than a batch's header, and the lengths and deltas of a record without headers.
const FRAMING_MAX: usize = 100;

/// What became of a case's records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// They are in the log.
    pub written: usize,
    /// They were too large for the topic.
    pub too_large: usize,
    /// They had no key, on a compacted topic.
    pub invalid: usize,
}

/// Sends the records that `bytes` describe.
pub fn check(bytes: &[u8]) -> Counts {
    run(&mut Unstructured::new(bytes)).unwrap_or_default()
}

fn run(input: &mut Unstructured<'_>) -> Result<Counts> {
    let version = any_kafka_version(input)?;
    let (limit, is_compacted) = (input.int_in_range(100..=10_000)?, input.arbitrary()?);
    let topic = TopicConfig::new(1)
        .set("max.message.bytes", limit)
        .set("cleanup.policy", if is_compacted { "compact" } else { "delete" });
    let order = any_one_of(
        input,
        &[
            [("enable.idempotence", "true"), ("max.in.flight.requests.per.connection", "5")],
            [("enable.idempotence", "false"), ("max.in.flight.requests.per.connection", "1")],
        ],
    )?;
    let batch_size = any_one_of(input, &["300", "3000", "100000"])?;
    let sizes = [("buffer.memory", "524288"), ("batch.size", batch_size)];
    let settings = [order, sizes, any_compression(input)?].concat();
    let broker = ModelConfig { version, ..Default::default() };
    let mut rig = OneBroker::with_topic(&settings, Sink::None, broker, topic);
    rig.ready().expect("the broker is healthy");

    let mut sent = Vec::new();
    while !input.is_empty() && sent.len() < RECORDS_MAX {
        let content = Content::arbitrary(input)?;
        let receipt = content.lend(|record| {
            rig.append(&record).unwrap_or_else(|_| {
                let _ = rig.flush();
                rig.append(&record).expect("an empty slab has room")
            })
        });
        sent.push((content, receipt));
        match input.arbitrary::<u8>()? {
            len @ 200..250 => {
                assert!(rig.append(&Record::in_place(len.into(), |_| false)).is_err())
            }
            250.. => drop(rig.flush()),
            _ => {}
        }
    }
    let _ = rig.flush();

    let mut log = rig.model().records(TOPIC, 0).expect("the partition exists").into_iter();
    let mut counts = Counts::default();
    for (content, receipt) in sent {
        let error = match receipt.result().expect("an outcome") {
            Ok(written) => {
                let read = log.next().expect("the record is in the log");
                assert_eq!(Content::read_back(&read), content);
                assert_eq!(written.offset(), Some(read.offset()));
                counts.written += 1;
                continue;
            }
            Err(error) => error,
        };
        let len_max = FRAMING_MAX + content.len() + 2 * content.headers.len();
        match error.kind() {
            ErrorKind::RecordTooLarge if len_max > limit => counts.too_large += 1,
            ErrorKind::InvalidRecord if is_compacted && content.key.is_none() => {
                counts.invalid += 1
            }
            _ => panic!("{content:?} failed for no fault of its own: {error}"),
        }
        assert_eq!(error.fate(), Some(Fate::NotWritten));
        let failed = error.failed_record().expect("the record comes back");
        assert_eq!(
            (failed.key(), failed.value()),
            (content.key.as_deref(), content.value.as_deref())
        );
    }
    assert_eq!(log.len(), 0, "the log has records that were not reported");
    rig.close();
    Ok(counts)
}
