//! Internals of the kuring Kafka producer: slab, rings and the sans-IO sender.
