//! An embedded Kafka cluster with scripted faults, for tests.
