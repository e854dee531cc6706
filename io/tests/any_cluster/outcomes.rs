//! A `Delivery`, a callback, a listener and the polled queue all tell the same.

use std::sync::mpsc::{self, Receiver, Sender};

use kuring::{Outcome, OutcomeQueue, Producer, TimestampType};

use crate::support::*;

/// A producer whose records are each heard in three ways: the third is a listener or the queue.
struct Ears {
    producer: Producer,
    topic: Topic,
    queue: Option<OutcomeQueue>,
    by_token: Receiver<(u64, Told)>,
}

impl Ears {
    fn new(rig: &Rig, is_polled: bool, codec: &str) -> Self {
        let settings = [LINGER_FOR_EVER, ("compression.type", codec), ("batch.size", "5000")];
        let (tell, by_token) = mpsc::channel();
        if is_polled {
            let (producer, topic, queue) = rig.start_polled(&settings);
            return Self { producer, topic, queue: Some(queue), by_token };
        }
        let listener = move |token, outcome: &Outcome<'_>| _ = tell.send((token, outcome.into()));
        let (producer, topic) = rig.start_from(rig.builder(&settings).listener(listener));
        Self { producer, topic, queue: None, by_token }
    }

    /// Sends the samples, and returns what each way told of each.
    fn hear(mut self, samples: &[Sample], partition: i32) -> Vec<[Told; 3]> {
        let (tell, by_callback) = mpsc::channel();
        let send = |(token, sample): (u64, &Sample)| {
            let tell: Sender<Told> = tell.clone();
            let callback = move |outcome: &Outcome<'_>| _ = tell.send(outcome.into());
            let send = |record: Record<'_>| {
                self.topic.send(record.partition(partition).token(token).on_delivery(callback))
            };
            sample.lend(send).unwrap()
        };
        let deliveries: Vec<_> = (0..).zip(samples).map(send).collect();
        let _ = self.producer.close(PATIENCE);

        let mut by_token: Vec<_> = self.by_token.try_iter().collect();
        if let Some(queue) = &mut self.queue {
            while queue.poll(3, |token, outcome| by_token.push((token, outcome.into()))) > 0 {}
        }
        assert!(by_token.iter().map(|(token, _)| *token).eq(0..samples.len() as u64));
        let told = deliveries.into_iter().zip(by_token).map(|(delivery, (_, by_token))| {
            let result = outcome(delivery);
            let record = result.as_ref().err().and_then(Error::failed_record).map(Sample::from);
            let place = match &result {
                Ok(written) => (written.topic().to_owned(), written.partition()),
                Err(error) => (error.topic().unwrap().to_owned(), error.partition().unwrap()),
            };
            [Told { place, result, record }, by_callback.try_recv().unwrap(), by_token]
        });
        told.collect()
    }
}

fn assert_all_tell_where_and_when(config: TopicConfig, timestamp_type: TimestampType) {
    let rig = Rig::with_topic(Driver::io_uring(), config);
    let mut samples: Vec<_> = (0..100).map(Sample::new).collect();
    (samples[1].key, samples[2].key) = (None, Some(Vec::new()));
    let mut reported = Vec::new();
    for (partition, is_polled, codec) in [(0, false, "none"), (1, true, "lz4")] {
        let heard = Ears::new(&rig, is_polled, codec).hear(&samples, partition);
        for (ways, sample) in heard.into_iter().zip(&samples) {
            let written = ways[0].result.clone().unwrap();
            assert_eq!(written.timestamp_type(), timestamp_type);
            for told in ways {
                assert_eq!((told.place, told.record), ((rig.topic.clone(), partition), None));
                assert_eq!(told.result.unwrap(), written);
            }
            reported.push((written, sample.clone()));
        }
    }
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn of_a_record_that_keeps_its_timestamp() {
    assert_all_tell_where_and_when(TopicConfig::new(2), TimestampType::CreateTime);
}

#[test]
fn of_a_record_that_gets_the_brokers_time() {
    let config = TopicConfig::new(2).set("message.timestamp.type", "LogAppendTime");
    assert_all_tell_where_and_when(config, TimestampType::LogAppendTime);
}

#[test]
fn of_a_record_that_failed() {
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(2));
    let leader = rig.cluster.leader(&rig.topic, 1).unwrap();
    let flaw_of = |number: u64| (number.is_multiple_of(3)).then(|| FLAWS[number as usize % 4]);
    let samples: Vec<_> = (0..60).map(|number| Sample::flawed(number, flaw_of(number))).collect();
    for (is_polled, codec) in [(false, "none"), (true, "none"), (false, "zstd"), (true, "gzip")] {
        for (number, ways) in (0..).zip(Ears::new(&rig, is_polled, codec).hear(&samples, 1)) {
            for told in ways {
                assert_eq!(told.place, (rig.topic.clone(), 1));
                let Some(flaw) = flaw_of(number) else {
                    assert!(told.result.is_ok() && told.record.is_none(), "{told:?}");
                    continue;
                };
                let error = told.result.unwrap_err();
                flaw.assert_named(&error);
                assert!(error.broker() == leader && error.broker_code().is_some(), "{error}");
                assert_eq!(told.record.as_ref(), Some(&samples[number as usize]));
            }
        }
    }
}

#[test]
fn each_way_can_pass_a_failed_record_on_to_another_topic() {
    let mut rig = Rig::with_topic(Driver::io_uring(), strict_topic(1));
    let dead_letters = format!("{}.dead", rig.topic);
    rig.cluster.create_topic(&dead_letters, 4).unwrap();
    let flaws = [Flaw::NullKey, Flaw::Oversized];
    let samples: Vec<_> = (0..14).map(|n| Sample::flawed(n, Some(flaws[n as usize % 2]))).collect();
    let forward = |to: &Topic, partition, outcome: &Outcome<'_>| {
        to.send(Record::from(outcome.failed_record().unwrap()).partition(partition)).unwrap();
    };

    // The callback sends through the producer whose thread it runs on.
    let (producer, topic, mut queue) = rig.start_polled(&[]);
    let graveyard = producer.topic(&dead_letters).unwrap();
    graveyard.ready(PATIENCE).unwrap();
    let its_graveyard = graveyard.clone();
    let listener = move |_, outcome: &Outcome<'_>| forward(&its_graveyard, 0, outcome);
    let (listening, listened) = rig.start_from(rig.builder(&[]).listener(listener));
    for sample in &samples {
        sample.lend(|record| listened.send(record.token(0))).unwrap();
        let its_graveyard = graveyard.clone();
        let callback = move |outcome: &Outcome<'_>| forward(&its_graveyard, 1, outcome);
        let sent = sample.lend(|record| topic.send(record.token(0).on_delivery(callback)));
        let error = outcome(sent.unwrap()).unwrap_err();
        graveyard.send(Record::from(error.failed_record().unwrap()).partition(2)).unwrap();
    }
    queue.poll(usize::MAX, |_, outcome| forward(&graveyard, 3, outcome));
    for producer in [listening, producer] {
        assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (14, 0, 0));
    }

    rig.topic = dead_letters;
    let found: Vec<_> = rig.read().iter().map(Sample::from).collect();
    assert!(found == [&samples[..]; 4].concat(), "{} dead letters", found.len());
}

#[test]
fn callbacks_run_once_and_in_order_within_each_partition() {
    let rig = Rig::new(Driver::io_uring(), 3);
    let (producer, topic) = rig.start(&[("buffer.memory", "262144")]);
    let (tell, heard) = mpsc::channel();
    let has_callback = |number: &u64| number % 1000 > 100 && !number.is_multiple_of(5);
    let send = |number| {
        let (value, tell) = (numbered(number, 50), tell.clone());
        let mut record = Record::new(&value).key(&value[7..8]);
        if has_callback(&number) {
            record = record.on_delivery(move |outcome| {
                tell.send((number, outcome.result().unwrap().clone())).unwrap();
            });
        }
        topic.send(record).unwrap()
    };
    let sent: Vec<_> = (0..20_000).map(send).collect();
    producer.flush(PATIENCE).unwrap();

    let (mut heard, reported): (Vec<_>, _) = (heard.try_iter().collect(), all_written(sent));
    heard.sort_by_key(|(_, written)| written.partition());
    let mut expected: Vec<_> = (0..).zip(reported).filter(|(n, _)| has_callback(n)).collect();
    expected.sort_by_key(|(_, written)| written.partition());
    assert!(heard == expected, "{} of {} callbacks ran", heard.len(), expected.len());
}
