//! A Tokio service that writes each line that a client sends it to the topic `events`. On SIGTERM
//! it stops reading, delivers all that it has accepted, and exits with 0 only if it could.
//!
//! `BOOTSTRAP_SERVERS=localhost:9092 cargo run --example service`

use std::error::Error;
use std::time::Duration;

use kuring::{Producer, Record, Topic};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").unwrap_or("localhost:9092".into());
    let producer = Producer::builder(servers).build()?;
    let events = producer.topic("events")?;
    events.ready_async(Duration::from_secs(30)).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    let mut clients = JoinSet::new();
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            client = listener.accept() => drop(clients.spawn(serve(client?.0, events.clone()))),
            Some(Ok(Err(error))) = clients.join_next() => eprintln!("dropped a client: {error}"),
        }
    }

    // A send that this cancels has sent nothing.
    clients.shutdown().await;
    println!("closing");
    // Less than the 30 seconds that Kubernetes allows before SIGKILL.
    Ok(producer.close_async(Duration::from_secs(25)).await?)
}

async fn serve(mut client: TcpStream, events: Topic) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (reader, mut writer) = client.split();
    let mut lines = BufReader::new(reader).lines();
    while let Some(line) = lines.next_line().await? {
        // While the buffer is full this yields, which slows the client down.
        events.send_async(Record::new(&line)).await?;
        writer.write_all(b"accepted\n").await?;
    }
    Ok(())
}
