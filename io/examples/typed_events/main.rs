//! Typed events with a Schema Registry: orders as Avro, and clicks as Protobuf.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 SCHEMA_REGISTRY_URL=http://localhost:8081 \
//!     cargo run --example typed_events --features avro,protobuf
//! ```

use std::env;
use std::error::Error;
use std::time::Duration;

use kuring::serializer::{AvroSerializer, ProtobufSerializer, SchemaRegistry, StringSerializer};
use kuring::{Builder, ErrorKind, TypedRecord, TypedTopic};

#[derive(serde::Serialize)]
struct Order {
    item: String,
    cents: i64,
    status: Status,
    coupon: Option<String>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Placed,
    Paid,
    /// The schema does not have this one yet.
    Refunded,
}

/// A real program has prost-build make this from `visits.proto`.
#[derive(prost::Message)]
struct Click {
    #[prost(string, tag = "1")]
    page: String,
    #[prost(uint32, tag = "2")]
    position: u32,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::var("SCHEMA_REGISTRY_URL").unwrap_or("http://localhost:8081".into());
    let registry = SchemaRegistry::new(url)?;
    let avro = AvroSerializer::new(&registry, include_str!("order.avsc"))?;
    let protobuf = ProtobufSerializer::new(&registry, include_str!("visits.proto"), "shop.Click");

    let producer =
        Builder::new().set("bootstrap.servers", "localhost:9092").env("KAFKA_")?.build()?;
    let prefix = env::var("TOPIC_PREFIX").unwrap_or_default();
    let orders: TypedTopic<str, Order> =
        producer.topic(&format!("{prefix}orders"))?.typed(StringSerializer, avro);
    let clicks: TypedTopic<str, Click> =
        producer.topic(&format!("{prefix}clicks"))?.typed(StringSerializer, protobuf);

    // The first send to each topic waits for the registry, and other tasks run meanwhile.
    let click = Click { page: "/tea".into(), position: 3 };
    clicks.send_async(TypedRecord::new(&click).key("visitor-1")).await?;

    for (id, order) in orders_of_the_day() {
        match orders.send_async(TypedRecord::new(&order).key(id)).await {
            Ok(_) => {}
            // This record is at fault, and the next may be good.
            Err(error) if error.kind() == ErrorKind::Serialization => {
                println!("skipped {id}: {error}")
            }
            // After `ErrorKind::SchemaRegistry` the record is good, and skipping it would lose it.
            Err(error) => return Err(error.into()),
        }
    }
    orders.send_async(TypedRecord::tombstone().key("order-7")).await?;
    Ok(producer.close_async(Duration::from_secs(30)).await?)
}

fn orders_of_the_day() -> [(&'static str, Order); 3] {
    let order = |cents, status, coupon: Option<&str>| Order {
        item: "th\u{e9}".into(),
        cents,
        status,
        coupon: coupon.map(Into::into),
    };
    [
        ("order-7", order(450, Status::Placed, None)),
        ("order-8", order(-450, Status::Refunded, None)),
        ("order-7", order(405, Status::Paid, Some("TEN"))),
    ]
}
