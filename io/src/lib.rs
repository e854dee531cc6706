//! A Kafka producer for programs that cannot afford a slow send.
