//! The kinds of trouble, and which of them a run has.

use crate::simulation::context::Context;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::Theme;

#[derive(Clone, Copy, Debug)]
pub(super) enum Trouble {
    ErrorBeforeWrite,
    ErrorAfterWrite,
    BrokenRequest,
    ControlError,
    Rebootstrap,
    MoveLeader,
    RemoveLeader,
    StopBroker,
    FreezeMetadata,
    ForgetProducer,
    AddPartitions,
    DeleteTopic,
    WallClockJump,
    SenderStall,
    RefuseLogins,
    Pause,
    NotLeader,
    /// A broker restarts cleanly soon after it has lost an answer.
    Restart,
    /// No broker can be reached for a while after one has lost an answer.
    Outage,
    /// Another producer writes to a partition.
    Neighbour,
    SwapAddress,
    Rebuild,
}

/// Each kind of trouble in a mixed run, and the best weather that has it.
const TROUBLES: &[(Trouble, Weather)] = &[
    (Trouble::ErrorBeforeWrite, Weather::Calm),
    (Trouble::AddPartitions, Weather::Calm),
    (Trouble::WallClockJump, Weather::Calm),
    (Trouble::SenderStall, Weather::Calm),
    (Trouble::ErrorAfterWrite, Weather::Mild),
    (Trouble::BrokenRequest, Weather::Mild),
    (Trouble::ControlError, Weather::Mild),
    (Trouble::Rebootstrap, Weather::Mild),
    (Trouble::MoveLeader, Weather::Mild),
    (Trouble::RemoveLeader, Weather::Mild),
    (Trouble::StopBroker, Weather::Mild),
    (Trouble::FreezeMetadata, Weather::Mild),
    (Trouble::ForgetProducer, Weather::Harsh),
    (Trouble::DeleteTopic, Weather::Harsh),
    (Trouble::Restart, Weather::Harsh),
    (Trouble::RefuseLogins, Weather::Harsh),
];

/// A seed has only some kinds of trouble, so that those meet each other often.
pub(super) fn draw_troubles(scenario: &Scenario, cx: &mut Context) -> Vec<Trouble> {
    use Trouble::*;
    let possible = TROUBLES.iter().filter(|(_, weather)| *weather <= scenario.weather);
    let mut mixed: Vec<_> = possible.map(|(trouble, _)| *trouble).collect();
    cx.random.shuffle(&mut mixed);
    mixed.truncate(cx.pick(&[2, 4, TROUBLES.len()]));
    match scenario.theme {
        Theme::Mixed => mixed,
        Theme::SizeLimit | Theme::NarrowLink(_) | Theme::Sick(_) => vec![WallClockJump],
        Theme::Pause => vec![Pause],
        Theme::FewRetries => vec![MoveLeader, NotLeader],
        Theme::Backfill { forgets: false, .. } => vec![BrokenRequest, ErrorAfterWrite, Neighbour],
        Theme::Backfill { .. } => {
            let others = [BrokenRequest, ErrorAfterWrite, MoveLeader, StopBroker, Neighbour];
            vec![cx.pick(&[Restart, Restart, Outage]), cx.pick(&others), cx.pick(&others)]
        }
        Theme::SwappedAddresses => [&[SwapAddress; 2], &mixed[..2]].concat(),
        Theme::Rebuild => vec![Rebuild, cx.pick(&[Rebuild, BrokenRequest, MoveLeader, StopBroker])],
    }
}
