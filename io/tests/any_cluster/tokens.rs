//! Hearing outcomes by token, through a listener or a polled queue.

use crate::support::*;

const RECORDS: u64 = 10_000;

fn send_tokens(topic: &Topic) {
    for number in 0..RECORDS {
        let value = numbered(number, 50);
        topic.send(Record::new(&value).key(&value[7..8]).token(number)).unwrap();
    }
}

/// Each token was heard once, in order within its partition, and with the truth.
fn assert_heard_all(rig: &Rig, heard: Vec<Heard>) {
    let mut heard: Vec<_> = heard.into_iter().map(|(token, got)| (token, got.unwrap())).collect();
    heard.sort_by_key(|(_, written)| written.partition());
    assert!(heard.is_sorted_by_key(|(token, written)| (written.partition(), *token)));
    heard.sort_by_key(|(token, _)| *token);
    let (tokens, reported): (Vec<_>, Vec<_>) = heard.into_iter().unzip();
    assert!(tokens.into_iter().eq(0..RECORDS));
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn a_listener_has_heard_every_token_when_flush_returns(driver: Driver) {
    let rig = Rig::new(driver, 4);
    let (producer, topic, heard) = rig.start_listening(&[]);
    send_tokens(&topic);
    producer.flush(PATIENCE).unwrap();
    assert_heard_all(&rig, heard.try_iter().collect());
}

#[apply(over_both_drivers)]
fn the_queue_gives_every_token_within_its_limit_even_after_close(driver: Driver) {
    let rig = Rig::new(driver, 4);
    let (producer, topic, mut outcomes) = rig.start_polled(&[]);
    send_tokens(&topic);
    producer.close(PATIENCE).unwrap();
    drop((producer, topic));

    let mut heard = Vec::new();
    for limit in [0, 1, 7, 1000].into_iter().cycle().take(100) {
        let expected = limit.min(RECORDS as usize - heard.len());
        let polled = outcomes.poll(limit, |token, outcome| {
            assert_eq!(outcome.topic(), rig.topic);
            assert_eq!(outcome.partition(), outcome.result().unwrap().partition());
            heard.push((token, outcome.result().cloned().map_err(Error::clone)));
        });
        assert_eq!(polled, expected);
    }
    assert_heard_all(&rig, heard);
}

#[apply(over_both_drivers)]
fn only_records_with_tokens_are_heard_and_they_have_a_delivery_too(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic, heard) = rig.start_listening(&[LINGER_FOR_EVER]);
    let tokens = [None, Some(u64::MAX), None, None, Some(0), Some(0), None];
    let send =
        |token: Option<u64>| topic.send(token.into_iter().fold(Record::new(""), Record::token));
    let sent = tokens.map(|token| send(token).unwrap());
    producer.flush(PATIENCE).unwrap();

    let expected = tokens.into_iter().zip(all_written(sent)).filter_map(|(t, w)| Some((t?, w)));
    let heard: Vec<_> = heard.try_iter().map(|(token, got)| (token, got.unwrap())).collect();
    assert_eq!(heard, expected.collect::<Vec<_>>());
}

#[apply(over_both_drivers)]
fn a_token_that_nothing_would_hear_is_refused(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[]);
    let error = topic.send(Record::new("").token(1)).unwrap_err();
    assert_error(&error, ErrorKind::InvalidRecord, &["listener()", "build_polled()"]);
}
