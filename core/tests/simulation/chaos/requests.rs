//! Faults in single requests.

use kuring_testkit::internal::Model;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use super::{Chaos, Trouble};
use crate::simulation::context::{Context, ms};

/// Every error code of a Produce answer, and one that no Kafka has, under the best weather that has
/// it. These come with nothing written: calm ones prove that, and mild ones are worth a retry.
pub(super) const CODES_BEFORE_WRITE: Codes = [
    &[2, 19],
    &[3, 5, 6, 7, 9, 13, 14, 15, 16, 51, 56, 72, 74, 75, 89, 100, 103],
    &[-1, 10, 17, 18, 21, 29, 31, 32, 35, 42, 43, 44, 45, 47, 48, 49, 53, 59, 76, 87, 90, 120, 999],
];

/// And these after the append.
const CODES_AFTER_WRITE: Codes = [&[], &[5, 6, 7, 9, 13, 20, 56, 74], &[-1, 46, 999]];

type Codes = [&'static [i16]; 3];

const CORRUPT_MESSAGE: i16 = 2;
pub(super) const NOT_LEADER_OR_FOLLOWER: i16 = 6;
pub(super) const NOT_ENOUGH_REPLICAS: i16 = 19;
/// The producer takes these to mean that some record of the batch is at fault.
const BLAMING_CODES: [i16; 3] = [32, 44, 87];

impl Chaos<'_> {
    /// Unless the run allows for it, blaming a record is left to the topic's own rules.
    pub(super) fn refusal(&mut self, code: i16) -> Fault {
        let would_blame = match code {
            CORRUPT_MESSAGE if self.scenario.version > KafkaVersion::V2_1 => {
                !std::mem::take(&mut self.may_corrupt)
            }
            _ => code == CORRUPT_MESSAGE || BLAMING_CODES.contains(&code),
        };
        let is_left_out = would_blame && !self.scenario.blames_at_random;
        Fault::error(if is_left_out { NOT_ENOUGH_REPLICAS } else { code })
    }

    pub(super) fn request_fault(&mut self, trouble: Trouble, cx: &mut Context) -> Fault {
        let weather = self.scenario.weather;
        let code = |codes: Codes, cx: &mut Context| {
            let classes = codes[..=weather as usize].iter().filter(|c| !c.is_empty());
            let class = cx.pick(&classes.collect::<Vec<_>>());
            cx.pick(class)
        };
        let fault = match (trouble, cx.random.u8(..7)) {
            (Trouble::ErrorBeforeWrite, _) => self.refusal(code(CODES_BEFORE_WRITE, cx)),
            (Trouble::ErrorAfterWrite, _) => Fault::write_then_error(code(CODES_AFTER_WRITE, cx)),
            (_, 0) => Fault::write_then_disconnect(),
            (_, 1) => Fault::write_then_never_answer(),
            (_, 2) => Fault::delay(cx.up_to(self.scenario.config.request_timeout * 3)),
            (_, 3) => Fault::throttle(cx.up_to(ms(200))),
            (_, kind) => {
                use RequestKind::{ApiVersions, InitProducerId, Metadata, Produce};
                let fault = if kind == 4 { Fault::never_answer() } else { Fault::disconnect() };
                return fault.on(cx.pick(&[Produce, Metadata, ApiVersions, InitProducerId]));
            }
        };
        if cx.chance(0.3) { fault.partition(0) } else { fault }
    }
}

pub(super) fn inject(fault: Fault, model: &mut Model, cx: &mut Context) {
    let fault = fault.times(cx.pick(&[1, 1, 1, 2, 6]));
    cx.trace(format_args!("    {fault:?}"));
    model.inject(fault).unwrap();
}
