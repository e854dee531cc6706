//! Sends that wait for the registry.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use kuring::serializer::{Output, Serializer, StringSerializer};
use kuring::{InterceptedRecord, Interceptor, Recovery, TypedRecord};

use crate::mock::MockRegistry;
use crate::support::*;
use crate::{Case, longs, number};

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Interceptor<str, i64> for Diary {
    fn on_send(&self, _: &mut InterceptedRecord<'_, str, i64>) {
        self.0.lock().unwrap().push("send".into());
    }

    fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
        self.0
            .lock()
            .unwrap()
            .push(result.map_or_else(|error| error.kind().as_str(), |_| "ok").into());
    }
}

#[test]
fn sends_yield_during_a_lookup_and_keep_their_order_however_they_are_polled() {
    let case = Case::start(&[]);
    case.mock.pause(true);
    let values: Vec<i64> = (0..20).collect();
    let mut sends: Vec<_> =
        values.iter().map(|n| start_waiting(case.numbers.send_async(number(n)))).collect();
    sends.push(start_waiting(case.numbers.send_async(TypedRecord::tombstone())));
    wait_until("the registry is asked", || !case.mock.state().requests.is_empty());
    let refused = case.numbers.try_send(TypedRecord::tombstone()).unwrap_err();
    assert_error(refused.error(), ErrorKind::NotReady, &["Schema Registry"]);
    // Cancelling the first passes its turn on.
    drop(sends.remove(0));

    case.mock.pause(false);
    wait_until("all are sent", || {
        sends.reverse();
        sends.retain_mut(|(task, send)| {
            !task.is_woken() || task.poll(send).map(Result::unwrap).is_pending()
        });
        sends.is_empty()
    });
    case.numbers.try_send(number(&20)).unwrap();
    assert_eq!(case.log(), (1..20).chain([-1, 20]).collect::<Vec<_>>());
    assert_eq!(
        case.mock.state().requests,
        [format!("POST /subjects/{}-value/versions", case.rig.topic)]
    );
}

#[test]
fn an_executor_runs_other_tasks_during_a_lookup() {
    on_one_thread(async {
        let case = Case::start(&[]);
        case.mock.pause(true);
        let numbers = case.numbers.clone();
        let send = tokio::spawn(async move { numbers.send_async(number(&1)).await.map(drop) });
        while case.mock.state().requests.is_empty() {
            tokio::task::yield_now().await;
        }
        case.mock.pause(false);
        send.await.unwrap().unwrap();
        case.numbers.ready_async(PATIENCE).await.unwrap();
        assert_eq!(case.log(), [1]);
    });
}

#[test]
fn threads_share_one_lookup_and_each_keeps_its_order() {
    let case = Case::start(&[]);
    thread::scope(|scope| {
        for first in [0, 15, 30, 45] {
            let numbers = &case.numbers;
            scope.spawn(move || {
                (first..first + 15).for_each(|n| _ = numbers.send(number(&n)).unwrap())
            });
        }
    });
    let mut log = case.log();
    log.sort_by_key(|number| number / 15);
    assert_eq!(log, (0..60).collect::<Vec<_>>());
    assert_eq!(case.mock.state().requests.len(), 1);
}

#[test]
fn try_send_starts_the_lookup_and_ready_waits_for_it() {
    let case = Case::start(&[]);
    case.mock.pause(true);
    assert_eq!(case.numbers.try_send(number(&1)).unwrap_err().kind(), ErrorKind::NotReady);
    wait_until("the registry is asked", || !case.mock.state().requests.is_empty());
    assert_error(
        &case.numbers.ready(MOMENT).unwrap_err(),
        ErrorKind::SchemaRegistry,
        &["deadline"],
    );
    case.mock.pause(false);
    case.numbers.ready(PATIENCE).unwrap();
    case.numbers.try_send(number(&2)).unwrap();
    assert_eq!(case.log(), [2]);
    assert_eq!(case.producer.metrics().sends_refused(ErrorKind::NotReady), 1);
}

#[test]
fn a_send_that_waits_ends_at_its_deadline_or_at_a_close() {
    let case = Case::start(&[("max.block.ms", "200")]);
    case.mock.pause(true);
    let began = Instant::now();
    let (task, first) = start_waiting(case.numbers.send_async(number(&1)));
    for error in [case.numbers.send(number(&2)).unwrap_err(), task.finish(first).unwrap_err()] {
        assert_error(&error, ErrorKind::SchemaRegistry, &["before the Schema Registry answered"]);
        assert_eq!((error.is_retriable(), error.fate()), (true, Some(Fate::NotWritten)));
    }
    assert!(began.elapsed() >= Duration::from_millis(200));

    let case = Case::start(&[("max.block.ms", "3600000")]);
    case.mock.pause(true);
    let (task, send) = start_waiting(case.numbers.send_async(number(&1)));
    case.producer.close(PATIENCE).unwrap();
    assert_eq!(task.finish(send).unwrap_err().kind(), ErrorKind::Closed);

    let case = Case::start(&[("max.block.ms", "0")]);
    case.mock.pause(true);
    assert_eq!(case.numbers.send(number(&1)).unwrap_err().kind(), ErrorKind::NotReady);
}

#[test]
fn one_deadline_covers_the_lookup_and_the_wait_for_metadata() {
    let case = Case::start(&[("max.block.ms", "3000")]);
    case.rig.cluster.pause_broker(1).unwrap();
    case.mock.pause(true);
    let numbers = case
        .producer
        .topic("unheard-of")
        .unwrap()
        .typed(StringSerializer, longs(&case.mock.client()));
    let (task, send) = start_waiting(numbers.send_async(number(&1)));
    thread::sleep(Duration::from_millis(1500));
    case.mock.pause(false);
    // A second deadline would have given the error of a plain send.
    assert_error(
        &task.finish(send).unwrap_err(),
        ErrorKind::TimedOut,
        &["first in waiting for the Schema"],
    );
}

#[test]
fn a_future_that_is_set_aside_holds_others_up_only_until_its_deadline() {
    let case = Case::start(&[("max.block.ms", "200")]);
    case.mock.pause(true);
    let (task, mut aside) = start_waiting(case.numbers.send_async(number(&1)));
    case.mock.pause(false);
    wait_until("a later send is accepted", || case.numbers.try_send(number(&2)).is_ok());
    assert!(
        matches!(task.poll(&mut aside), Poll::Ready(Err(error)) if error.kind() == ErrorKind::TimedOut)
    );
    assert_eq!(case.log(), [2]);
}

#[test]
fn a_send_outlasts_an_outage_of_the_registry() {
    let case = Case::start(&[]);
    case.mock.state().fails_with = Some(503);
    thread::scope(|scope| {
        scope.spawn(|| case.numbers.send(number(&1)).unwrap());
        for (status, requests) in [(Some(500), 1), (Some(429), 2), (None, 3)] {
            wait_until("it is asked again", || case.mock.state().requests.len() >= requests);
            case.mock.state().fails_with = status;
        }
    });
    assert_eq!(case.log(), [1]);
}

#[test]
fn a_refusal_fails_at_once_and_is_not_kept_for_ever() {
    let case = Case::start(&[("max.block.ms", "3600000")]);
    case.mock.state().fails_with = Some(409);
    let began = Instant::now();
    for _ in 0..100 {
        let error = case.numbers.send(number(&1)).unwrap_err();
        assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::SchemaRegistry, false));
    }
    assert!(case.mock.state().requests.len() as u64 <= 1 + began.elapsed().as_secs());
    let error = case.numbers.send(number(&1)).unwrap_err();
    assert_error(
        &error,
        ErrorKind::SchemaRegistry,
        &["-value\" at http://127", "409", "says\\nno", "compatible"],
    );

    case.mock.state().fails_with = None;
    wait_until("the schema is accepted", || case.numbers.send(number(&2)).is_ok());
    assert_eq!(case.log(), [2]);
}

#[test]
fn a_send_that_was_refused_leaves_no_waker_behind() {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    let (case, task) = (Case::start(&[]), Arc::new(Task));
    case.mock.state().fails_with = Some(409);
    let mut send = Box::pin(case.numbers.send_async(number(&1)));
    wait_until("it is refused", || {
        let waker = Waker::from(task.clone());
        send.as_mut().poll(&mut Context::from_waker(&waker)).map(Result::unwrap_err).is_ready()
    });
    drop(send);
    wait_until("nothing keeps the task", || Arc::strong_count(&task) == 1);
}

#[test]
fn interceptors_see_a_record_that_waited_once_unless_the_serializer_is_wrapped() {
    let (case, diary) = (Case::start(&[]), Diary::default());
    outcome(case.numbers.clone().interceptor(diary.clone()).send(number(&1)).unwrap().unwrap())
        .unwrap();
    assert_eq!(diary.0.lock().unwrap().split_off(0), ["send", "ok"]);

    let avro = longs(&case.mock.client());
    let wrapped = move |data: &i64, output: &mut Output<'_>| {
        avro.serialize(data, output).map_err(|_| "lost".into())
    };
    let numbers = case.topic.typed(StringSerializer, wrapped).interceptor(diary.clone());
    outcome(numbers.send(number(&2)).unwrap().unwrap()).unwrap();
    assert_eq!(*diary.0.lock().unwrap(), ["send", "not_ready", "send", "ok"]);
    assert_eq!(case.log(), [1, 2]);
}

#[test]
fn a_commit_waits_for_a_lookup_and_a_refusal_fails_the_transaction() {
    let (rig, mock) = (Rig::new(Driver::POLL, 1), MockRegistry::start());
    let producer = rig.builder(&[]).transactional_id("till").build_transactional().unwrap();
    let typed =
        || producer.topic(&rig.topic).unwrap().typed(StringSerializer, longs(&mock.client()));
    let (numbers, transaction) = (typed(), producer.begin().unwrap());
    mock.pause(true);
    let refused = transaction.try_send_typed(&numbers, number(&1)).unwrap_err();
    assert_eq!(refused.error().recovery(), Some(Recovery::Retry));
    let (sending, send) = start_waiting(transaction.send_typed_async(&numbers, number(&1)));
    let (committing, commit) = start_waiting(transaction.commit_async());
    mock.pause(false);
    sending.finish(send).unwrap();
    committing.finish(commit).unwrap();
    assert_eq!(rig.read().len(), 1);

    mock.state().fails_with = Some(422);
    let error = producer.begin().unwrap().send_typed(&typed(), number(&1)).unwrap_err();
    assert_eq!(
        (error.kind(), error.recovery()),
        (ErrorKind::SchemaRegistry, Some(Recovery::Abort))
    );
}
