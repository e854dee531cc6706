//! The consumer's place in its group, which the `rdkafka` crate shows only through its C bindings.
#![expect(unsafe_code, reason = "it calls librdkafka")]

use std::ffi::{CStr, c_char};

use kuring::GroupMetadata;
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};

/// `None` if the consumer has no `group.id`.
pub(crate) fn metadata(consumer: &BaseConsumer) -> Option<GroupMetadata> {
    // SAFETY: The client lives as long as `consumer`. The metadata is a copy that is ours to
    // destroy, and its strings are null or end in a zero; they are copied before it goes.
    unsafe {
        let raw = c::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        if raw.is_null() {
            return None;
        }
        let text = |text: *const c_char| {
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        };
        let group_id = text(c::rd_kafka_consumer_group_metadata_group_id(raw));
        let member_id = text(c::rd_kafka_consumer_group_metadata_member_id(raw));
        let instance_id = text(c::rd_kafka_consumer_group_metadata_group_instance_id(raw));
        let generation = c::rd_kafka_consumer_group_metadata_generation_id(raw);
        c::rd_kafka_consumer_group_metadata_destroy(raw);

        let group = GroupMetadata::new(group_id?).member(generation, member_id?);
        Some(instance_id.into_iter().fold(group, GroupMetadata::instance_id))
    }
}
