//! Arbitrary records go through the slab, the sender and a codec, one at a time or in bursts. The
//! testkit's reader, which shares no code with them, must give the same records back.

use std::collections::BTreeMap;
use std::sync::mpsc;

use arbitrary::{Result, Unstructured};
use kuring_core::accumulator::{Receipt, Receipts, Sink, Unsent};
use kuring_core::types::record::Record;
use kuring_testkit::internal::{Model, ModelConfig};

use crate::content::Content;
use crate::one_broker::{OneBroker, TOPIC};
use crate::{any_compression, any_kafka_version, any_one_of};

/// The most records in a case. Offset deltas take a third byte from 8192 on.
const RECORDS_MAX: usize = 10_000;
/// A case ends once its keys, values and headers add up to this.
const BYTES_MAX: usize = 1 << 20;
/// Holds the largest record of a case, and fills during a large case.
const BUFFER_MEMORY: &str = "524288";

/// Sends the records that `bytes` describe, and returns how many it read back.
pub fn check(bytes: &[u8]) -> usize {
    Case::new(&mut Unstructured::new(bytes)).map_or(0, |case| case.check())
}

struct Case {
    broker: ModelConfig,
    batch_size: Option<usize>,
    idempotent: bool,
    compression: [(&'static str, &'static str); 2],
    sends: Vec<Send>,
}

#[derive(Clone)]
struct Send {
    content: Content,
    partition: Option<i32>,
    has_token: bool,
    /// A record of a burst has no receipt of its own, so it needs a token or a partition to be found.
    in_burst: bool,
    then_flush: bool,
}

impl Case {
    fn new(input: &mut Unstructured<'_>) -> Result<Self> {
        let (version, partitions) = (any_kafka_version(input)?, input.int_in_range(1..=3)?);
        let broker = ModelConfig { version, default_partitions: partitions, ..Default::default() };
        let batch_size = match any_one_of(input, &[0, 300, 5000, 300_000])? {
            0 => None,
            size_max => Some(input.int_in_range(0..=size_max)?),
        };
        let (idempotent, uses_tokens, uses_bursts) = input.arbitrary::<(bool, bool, bool)>()?;
        let compression = any_compression(input)?;
        let (mut sends, mut len) = (Vec::new(), 0);
        while !input.is_empty() && sends.len() < RECORDS_MAX && len < BYTES_MAX {
            let content = Content::arbitrary(input)?;
            let partition = Some(input.int_in_range(-1..=partitions - 1)?).filter(|p| *p >= 0);
            let has_token = uses_tokens && input.arbitrary()?;
            let in_burst = uses_bursts && (has_token || partition.is_some());
            let send = Send { content, partition, has_token, in_burst, then_flush: false };
            let copies = match input.arbitrary::<u8>()? {
                255 if send.content.len() < 32 => 8200,
                250.. => 70,
                _ => 1,
            };
            len += copies * send.content.len();
            sends.extend(std::iter::repeat_n(send.clone(), copies - 1));
            sends.push(Send { then_flush: input.arbitrary::<u8>()? >= 240, ..send });
        }
        Ok(Self { broker, batch_size, idempotent, compression, sends })
    }

    fn check(&self) -> usize {
        let (tell, heard) = mpsc::channel();
        let mut rig = self.rig(Sink::listener(move |token, outcome| {
            tell.send((token, outcome.result().ok().cloned())).expect("the check is listening");
        }));
        let receipts = self.send_all(&mut rig);
        rig.flush().expect("every record is written");
        let mut outcomes = BTreeMap::new();
        for (token, written) in heard.try_iter() {
            let earlier = outcomes.insert(token, written.expect("a written record"));
            assert_eq!(earlier, None, "the listener hears token {token} once");
        }

        let mut logs: Vec<_> = (0..self.broker.default_partitions)
            .map(|partition| self.log(rig.model(), partition).into_iter())
            .collect();
        for ((token, send), receipt) in (0..).zip(&self.sends).zip(receipts) {
            let heard = outcomes.remove(&token);
            assert_eq!(heard.is_some(), send.has_token, "record {token}");
            let told = receipt.map(|it| it.result().expect("an outcome").expect("it is written"));
            let known: Vec<_> = told.into_iter().chain(heard).collect();
            let partition = send.partition.unwrap_or_else(|| known[0].partition());
            let read = logs[partition as usize].next().expect("the record is in the log");
            assert_eq!(Content::read_back(&read), send.content, "record {token}");
            for written in known {
                assert_eq!(
                    (written.partition(), written.offset()),
                    (partition, Some(read.offset()))
                );
                assert_eq!(written.timestamp(), read.timestamp());
            }
        }
        assert!(logs.iter().all(|log| log.len() == 0), "the log has records that were not sent");
        assert!(outcomes.is_empty(), "the listener hears only the tokens that were sent");
        rig.close();
        self.sends.len()
    }

    /// Returns a receipt for each record that was not in a burst. A record's token is its number.
    fn send_all(&self, rig: &mut OneBroker) -> Vec<Option<Receipt>> {
        let mut receipts = Vec::new();
        for run in self.sends.chunk_by(|a, b| a.in_burst && b.in_burst && !a.then_flush) {
            let headers: Vec<_> = run.iter().map(|send| send.content.borrowed_headers()).collect();
            let parts = (receipts.len() as u64..).zip(run).zip(&headers);
            let records = parts
                .map(|((token, send), headers)| send.address(send.content.record(headers), token));
            if run[0].in_burst {
                assert_eq!(append_burst(rig, records), run.len());
                receipts.extend(run.iter().map(|_| None));
            } else {
                receipts.extend(records.map(|record| Some(append(rig, &record))));
            }
            if run.iter().any(|send| send.then_flush) {
                rig.flush().expect("every record is written");
            }
        }
        receipts
    }

    fn rig(&self, sink: Sink) -> OneBroker {
        let idempotent = self.idempotent.to_string();
        let batch_size = self.batch_size.map(|size| size.to_string());
        let mut settings =
            vec![("buffer.memory", BUFFER_MEMORY), ("enable.idempotence", &idempotent)];
        settings.extend(self.compression);
        settings.extend(batch_size.as_deref().map(|size| ("batch.size", size)));
        let mut rig = OneBroker::new(&settings, sink, self.broker);
        rig.ready().expect("the broker is healthy");
        rig
    }

    /// A partition's records, once its batches have been checked.
    fn log(&self, model: &Model, partition: i32) -> Vec<kuring_testkit::Record> {
        assert_eq!(model.stats().last_refusal(), None);
        for batch in model.batches(TOPIC, partition).expect("the partition exists") {
            let fits = self.batch_size.is_none_or(|size| batch.size() <= size);
            assert!(fits || batch.record_count() == 1, "{batch:?} is above batch.size");
        }
        model.records(TOPIC, partition).expect("the partition exists")
    }
}

impl Send {
    fn address<'a>(&self, mut record: Record<'a>, token: u64) -> Record<'a> {
        if let Some(partition) = self.partition {
            record = record.partition(partition);
        }
        if self.has_token { record.token(token) } else { record }
    }
}

fn append(rig: &mut OneBroker, record: &Record<'_>) -> Receipt {
    rig.append(record).unwrap_or_else(|_| {
        rig.flush().expect("every record is written");
        rig.append(record).expect("an empty slab has room")
    })
}

/// Returns how many records were accepted.
fn append_burst<'r>(rig: &mut OneBroker, records: impl Iterator<Item = Record<'r>>) -> usize {
    let (mut unsent, mut receipts) = (Unsent::new(records), Receipts::default());
    while let Some(alone) = rig.append_all(&mut unsent, &mut receipts) {
        let receipt = append(rig, &alone);
        receipts.push(rig.way_in().0, receipt);
    }
    receipts.count()
}
