//! kuring's side of the comparison: the twin of JavaClient.java. client.rs describes the commands.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use kuring::{Delivery, Error, Fate, Producer, Record, TransactionalProducer};

use crate::PATIENCE;
use crate::load::{Load, Outcome};

/// The argument that makes this test program kuring's client process.
pub(crate) const FLAG: &str = "--kuring-client";

/// Serves until the standard input ends.
pub(crate) fn serve() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || Session::default().serve(&socket));
        }
    });
    io::read_to_string(io::stdin())?;
    Ok(())
}

enum AnyProducer {
    Plain(Producer),
    Transactional(TransactionalProducer),
}

#[derive(Default)]
struct Session {
    producer: Option<Arc<AnyProducer>>,
    loads: Vec<Option<JoinHandle<Result<Vec<Outcome>>>>>,
}

impl Session {
    fn serve(mut self, socket: &TcpStream) -> io::Result<()> {
        let mut output = BufWriter::new(socket);
        for command in BufReader::new(socket).lines() {
            match self.execute(&command?.split('\t').collect::<Vec<_>>()) {
                Ok(lines) => {
                    lines.iter().try_for_each(|line| writeln!(output, "{line}"))?;
                    writeln!(output, "ok")?;
                }
                Err(error) => writeln!(output, "error {}", one_line(&error))?,
            }
            output.flush()?;
        }
        // As in Java, what the harness has not waited for is abandoned.
        let _ = self.plain_producer().map(|producer| producer.close(Duration::ZERO));
        Ok(())
    }

    fn execute(&mut self, words: &[&str]) -> Result<Vec<String>> {
        match words {
            ["open", pairs @ ..] => self.producer = Some(Arc::new(open(pairs)?)),
            ["send", words @ ..] => {
                let (topic, first_number, load) = Load::from_words(words)?;
                let producer = self.producer.clone().context("no producer is open")?;
                let topic = topic.to_owned();
                let sending = move || send(&producer, &topic, first_number, &load);
                self.loads.push(Some(thread::spawn(sending)));
            }
            ["outcomes", index] => {
                let load = self.loads.get_mut(index.parse::<usize>()?).and_then(Option::take);
                let outcomes = load.context("there is no such load")?.join();
                let outcomes = outcomes.map_err(|_| anyhow!("the sending thread panicked"))??;
                return Ok(outcomes.iter().map(Outcome::to_string).collect());
            }
            ["is-full"] => {
                let metrics = self.plain_producer()?.metrics();
                // A send that waits for metadata is counted too, but the buffer is not full then.
                let is_full = metrics.waiting_sends > 0
                    && metrics.buffer_used_bytes > metrics.buffer_bytes / 4;
                return Ok(vec![is_full.to_string()]);
            }
            ["close"] => self.plain_producer()?.close(PATIENCE)?,
            _ => bail!("{words:?} is not a command"),
        }
        Ok(Vec::new())
    }

    fn plain_producer(&self) -> Result<&Producer> {
        match self.producer.as_deref() {
            Some(AnyProducer::Plain(producer)) => Ok(producer),
            _ => bail!("the command needs an open producer without a transactional.id"),
        }
    }
}

fn open(pairs: &[&str]) -> Result<AnyProducer> {
    let settings: Vec<_> = pairs.iter().filter_map(|pair| pair.split_once('=')).collect();
    let find = |wanted| settings.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value);
    let builder = Producer::builder(find("bootstrap.servers").unwrap_or_default());
    let builder = settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value));
    if find("transactional.id").is_none() {
        return Ok(AnyProducer::Plain(builder.build()?));
    }
    let producer = builder.build_transactional()?;
    producer.init()?;
    Ok(AnyProducer::Transactional(producer))
}

fn send(producer: &AnyProducer, topic: &str, first: usize, load: &Load) -> Result<Vec<Outcome>> {
    let sends = match producer {
        AnyProducer::Plain(producer) if load.is_async => {
            let topic = &producer.topic(topic)?;
            let futures = contents(first, load)
                .map(|content| async move { topic.send_async(content.record()).await });
            buffer_unordered(futures.collect())
        }
        AnyProducer::Plain(producer) => {
            let topic = producer.topic(topic)?;
            send_in_turn(first, load, |content| topic.send(content.record()))
        }
        AnyProducer::Transactional(producer) => {
            let (topic, transaction) = (producer.topic(topic)?, producer.begin()?);
            let sends =
                send_in_turn(first, load, |content| transaction.send(&topic, content.record()));
            transaction.commit()?;
            sends
        }
    };
    let mut outcomes: Vec<_> = sends.into_iter().map(outcome).collect();
    outcomes.resize(load.count(), Outcome::NotWritten("an earlier send was refused".to_owned()));
    Ok(outcomes)
}

fn send_in_turn(
    first: usize,
    load: &Load,
    send: impl Fn(&Content<'_>) -> Result<Delivery, Error>,
) -> Vec<Result<Delivery, Error>> {
    let (began, mut sends) = (Instant::now(), Vec::new());
    for (index, content) in (0..).zip(contents(first, load)) {
        if let Some(due) = Duration::from_secs(index).checked_div(load.per_second) {
            thread::sleep(due.saturating_sub(began.elapsed()));
        }
        sends.push(send(&content));
        if sends.last().is_some_and(Result::is_err) {
            break;
        }
    }
    sends
}

fn outcome(send: Result<Delivery, Error>) -> Outcome {
    match send.and_then(Delivery::wait) {
        Ok(written) => Outcome::Written {
            partition: written.partition(),
            offset: written.offset().unwrap_or(-1),
        },
        Err(error) if error.fate() == Some(Fate::Unknown) => Outcome::Unknown(one_line(&error)),
        Err(error) => Outcome::NotWritten(one_line(&error)),
    }
}

fn one_line(error: &impl ToString) -> String {
    error.to_string().replace('\n', " ")
}

/// The bytes that one record borrows.
struct Content<'a> {
    key: Option<&'a str>,
    value: Vec<u8>,
    age: Duration,
}

impl Content<'_> {
    fn record(&self) -> Record<'_> {
        let mut record = Record::new(&self.value);
        if let Some(key) = self.key {
            record = record.key(key);
        }
        if !self.age.is_zero() {
            let now = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is past 1970");
            record = record.timestamp((now - self.age).as_millis() as i64);
        }
        record
    }
}

fn contents(first: usize, load: &Load) -> impl Iterator<Item = Content<'_>> {
    let groups = load.groups.iter().flat_map(|group| std::iter::repeat_n(group, group.count));
    (first..).zip(groups).map(|(number, group)| {
        let mut value = format!("{number:010}").into_bytes();
        value.resize(group.size, b'.');
        Content { key: group.key.as_deref(), value, age: load.age }
    })
}

/// Polls futures as a stream's `buffer_unordered` does. They begin in order, another whenever one
/// ends, and each is polled again when it is woken.
fn buffer_unordered<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    const UNDER_WAY: usize = 1000;

    struct Requeue(usize, mpsc::Sender<usize>);

    impl Wake for Requeue {
        fn wake(self: Arc<Self>) {
            // The queue is gone once every future has ended.
            let _ = self.1.send(self.0);
        }
    }

    let (queue, woken) = mpsc::channel();
    let mut futures: Vec<_> = futures.into_iter().map(|future| Some(Box::pin(future))).collect();
    let mut outputs: Vec<_> = futures.iter().map(|_| None).collect();
    let wakers: Vec<Waker> =
        (0..futures.len()).map(|index| Arc::new(Requeue(index, queue.clone())).into()).collect();
    let mut not_begun = wakers.iter();
    not_begun.by_ref().take(UNDER_WAY).for_each(Waker::wake_by_ref);
    let mut pending = futures.len();
    while pending > 0 {
        let index = woken.recv().expect("the wakers hold the queue open");
        let Some(future) = &mut futures[index] else { continue };
        let mut context = task::Context::from_waker(&wakers[index]);
        if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
            (futures[index], outputs[index]) = (None, Some(output));
            pending -= 1;
            if let Some(next) = not_begun.next() {
                next.wake_by_ref();
            }
        }
    }
    outputs.into_iter().flatten().collect()
}
