//! The kuring command: send lines or generated load to Kafka.
