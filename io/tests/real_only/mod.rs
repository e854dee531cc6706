//! What only real Kafka shows.

mod quotas;
