//! Batches, and the memory that holds them.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{INT_MAX, boolean, fractional_millis, if_given, millis, number};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "linger.ms",
        default: Value("5"),
        apply: |c, v| fractional_millis(v).map(|v| c.linger = v),
        help: "How long a batch that is not full waits for more records. Fractions are allowed. \
               When one batch's time is up, the others for the same broker go with it. So do \
               another broker's, if they are due within 1 ms and within a quarter of this time.",
    },
    Setting {
        key: "batch.size",
        default: Described("grows with the load"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.batch_size = Some(v)),
        help: "The most bytes in a batch before compression (Java estimates them after), up to \
               8 MiB and `max.request.size`. A larger record gets a batch of its own. \
               If it is not given, a partition's batches grow from 16 KiB towards 1 MiB while they \
               fill, but only as far as the link to the broker has shown that it can carry, and \
               only with idempotence, so never with `acks=0` or `acks=1`. A batch that a topic finds too large is split, and later ones \
               stay smaller.",
    },
    Setting {
        key: "buffer.memory",
        default: Value("33554432"),
        apply: |c, v| number(v, 0..=isize::MAX as usize / 2).map(|v| c.buffer_memory = v),
        help: "Bytes in the slab that holds every record until its outcome. It is mapped and \
               touched when the producer is built. Less than 16384 is raised to that if \
               `batch.size` fits in it, and is otherwise an error.",
    },
    Setting {
        key: "buffer.lock",
        default: Value("false"),
        apply: |c, v| boolean(v).map(|v| c.locks_buffer = v),
        help: "`true` locks the slab, or the whole file of `buffer.path`, in memory, so that it is \
               never paged out. Building fails unless `ulimit -l` has room for it or the process \
               has `CAP_IPC_LOCK`.",
    },
    Setting {
        key: "buffer.path",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.buffer_path = v),
        help: "A file to keep the slab in, so that accepted records survive the process, and the \
               next producer on that file sends them. It is created if its directory exists, and \
               takes about a third more than `buffer.memory`. One producer has it at a time. A \
               new `buffer.memory` takes effect when a producer finds it empty. It needs idempotence, \
               and allows no transactions. With `delivery.timeout.ms=unlimited`, `metadata.wait` \
               is `false` unless it is given.",
    },
    Setting {
        key: "buffer.report.recovered",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.reports_recovered = v),
        help: "`false` keeps the outcomes of recovered records from the listener and the polled \
               queue, for a program whose tokens mean nothing to its next process. Those that fail \
               then stay in the file until `Recovered::take_failures` takes them.",
    },
    Setting {
        key: "max.block.ms",
        default: Value("60000"),
        apply: |c, v| millis(v, 0).map(|v| c.block_max = v),
        help: "How long `send` waits for a topic's partitions or for room in the slab, and how \
               long `partitions_for` and `cluster` wait.",
    },
    Setting {
        key: "max.request.size",
        default: Value("1048576"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.request_size_max = v),
        help: "The most batch bytes in one request before compression, and so the largest \
               record. Values above 1 GiB act as 1 GiB.",
    },
];
