//! A topic with text keys and JSON values.
//!
//! `BOOTSTRAP_SERVERS=localhost:9092 cargo run --example typed_json --features json`

use std::error::Error;
use std::time::Duration;

use kuring::serializer::{JsonSerializer, StringSerializer};
use kuring::{Producer, TypedRecord, TypedTopic};

#[derive(serde::Serialize)]
struct Order {
    item: String,
    cents: u64,
}

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").unwrap_or("localhost:9092".into());
    let producer = Producer::builder(servers).build()?;
    let orders: TypedTopic<str, Order> =
        producer.topic("orders")?.typed(StringSerializer, JsonSerializer);

    let order = Order { item: "tea".into(), cents: 450 };
    orders.send(TypedRecord::new(&order).key("order-7").on_delivery(|outcome| {
        println!("{:?}", outcome.result());
    }))?;
    orders.send(TypedRecord::tombstone().key("order-7"))?;
    Ok(producer.close(Duration::from_secs(30))?)
}
