//! The faults that only transactions meet.

use std::ops::ControlFlow;

use kuring_core::base::time::Time;
use kuring_testkit::internal::Model;
use kuring_testkit::{Fault, RequestKind};

use super::ID;
use crate::simulation::context::{Agenda, Context};
use crate::simulation::network::Network;
use crate::simulation::scenario::{Scenario, Weather};

/// Each kind of trouble, and the best weather that has it.
const TROUBLES: &[(Trouble, Weather)] = &[
    (Trouble::MoveCoordinator, Weather::Calm),
    (Trouble::HoldMarkers, Weather::Calm),
    (Trouble::PassingError, Weather::Calm),
    (Trouble::BrokenRequest, Weather::Mild),
    (Trouble::LateEnd, Weather::Mild),
    (Trouble::Refusal, Weather::Harsh),
    (Trouble::TimeOut, Weather::Harsh),
    (Trouble::Crash, Weather::Harsh),
];

#[derive(Clone, Copy, Debug)]
enum Trouble {
    MoveCoordinator,
    HoldMarkers,
    ReleaseMarkers,
    PassingError,
    BrokenRequest,
    /// An EndTxn arrives after its resend, when the next transaction may be open.
    LateEnd,
    Refusal,
    TimeOut,
    Crash,
    /// `transaction.version` goes from 1 to 2, and every connection is then made again.
    Upgrade,
}

pub(super) struct Troubles<'a> {
    scenario: &'a Scenario,
    agenda: Agenda<Trouble>,
}

impl<'a> Troubles<'a> {
    pub(super) fn new(scenario: &'a Scenario, upgrades: bool, cx: &mut Context) -> Self {
        let possible = TROUBLES.iter().filter(|(_, weather)| *weather <= scenario.weather);
        let mut troubles: Vec<_> = possible.map(|(trouble, _)| *trouble).collect();
        cx.random.shuffle(&mut troubles);
        troubles.truncate(cx.pick(&[1, 3, TROUBLES.len()]));
        let mut agenda = Agenda::new();
        for _ in 0..cx.pick(&[0, 4, 15]) {
            agenda.add(cx.clock.now + scenario.storm.mul_f64(cx.random.f64()), cx.pick(&troubles));
        }
        if upgrades {
            agenda.add(
                cx.clock.now + scenario.storm.mul_f64(0.9 * cx.random.f64()),
                Trouble::Upgrade,
            );
        }
        Self { scenario, agenda }
    }

    pub(super) fn next_due(&self) -> Time {
        self.agenda.next_due()
    }

    pub(super) fn heal(&mut self, model: &mut Model) {
        self.agenda = Agenda::new();
        model.release_markers();
    }

    /// Breaks if the producer's process is to die.
    pub(super) fn step(&mut self, network: &mut Network<'_>, cx: &mut Context) -> ControlFlow<()> {
        use RequestKind::*;
        let Some(trouble) = self.agenda.pop() else { return ControlFlow::Continue(()) };
        let kind = cx.pick(&[
            InitProducerId,
            AddPartitionsToTxn,
            AddOffsetsToTxn,
            TxnOffsetCommit,
            EndTxn,
            EndTxn,
        ]);
        let fault = match trouble {
            Trouble::PassingError => Some(Fault::error(cx.pick(&[14, 15, 16, 51])).on(cx.pick(&[
                kind,
                kind,
                FindCoordinator,
            ]))),
            Trouble::BrokenRequest => {
                let faults = [
                    Fault::disconnect(),
                    Fault::never_answer(),
                    Fault::write_then_disconnect(),
                    Fault::write_then_never_answer(),
                    Fault::write_then_error(cx.pick(&[7, 15, 16])),
                ];
                cx.random.choice(faults).map(|fault| fault.on(kind))
            }
            Trouble::Refusal if cx.chance(0.2) => Some(Fault::write_then_error(-1).on(kind)),
            Trouble::Refusal => Some(
                Fault::error(cx.pick(&[-1, 22, 29, 45, 53, 120])).on(cx.pick(&[kind, Produce])),
            ),
            _ => None,
        };
        cx.trace(format_args!("{trouble:?} {fault:?}"));
        let model = &mut network.model;
        let broker = cx.random.i32(1..=self.scenario.brokers);
        match (trouble, fault) {
            (_, Some(fault)) => model.inject(fault.times(cx.pick(&[1, 1, 3]))).unwrap(),
            (Trouble::MoveCoordinator, _) if model.is_up(broker) => {
                let moves = [Model::move_transaction_coordinator, Model::move_group_coordinator];
                cx.pick(&moves)(model, broker).unwrap();
            }
            (Trouble::HoldMarkers, _) => {
                model.hold_markers();
                self.agenda.add(cx.within(self.scenario.storm / 4), Trouble::ReleaseMarkers);
            }
            (Trouble::ReleaseMarkers, _) => model.release_markers(),
            (Trouble::TimeOut, _) if model.has_open_transaction(ID) => {
                model.time_out_transaction(ID).unwrap()
            }
            (Trouble::Upgrade, _) => {
                model.set_transaction_version(2).unwrap();
                network.cut_all(cx);
            }
            (Trouble::LateEnd, _) => network.delays_end_txn = true,
            (Trouble::Crash, _) => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
