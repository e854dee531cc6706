//! What a process must say that it has found in the file.

use kuring_core::accumulator::Recovered;

use super::{Entry, Excuse, Ledger, State, WITHDRAWN_TOKEN};
use crate::simulation::context::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in super::super) enum Ending {
    Closed,
    /// It may have marked the file as closed.
    DiedClosing,
    Died,
}

pub(super) struct Expected {
    last_token: Option<u64>,
    last_tokens: Vec<Option<u64>>,
    /// Whether the file says that it is closed, unless a crash has left that open to doubt.
    is_closed: Option<bool>,
    /// Whether the next process must find that the host has crashed, unless that is open to doubt.
    has_host_crashed: Option<bool>,
    has_host_ever_crashed: bool,
}

impl Expected {
    pub(super) fn new(writers: usize) -> Self {
        Self {
            last_token: None,
            last_tokens: vec![None; writers],
            is_closed: Some(true),
            has_host_crashed: Some(false),
            has_host_ever_crashed: false,
        }
    }

    /// Only one writer runs at a time, so the last to finish is known even where sends overlap.
    pub(super) fn accept(&mut self, entry: &Entry) {
        if entry.token.is_some() {
            (self.last_token, self.last_tokens[entry.writer]) = (entry.token, entry.token);
        }
    }
}

impl Ledger<'_> {
    /// How many records the latest process found.
    pub(in super::super) fn recovered(&self) -> u64 {
        self.process.recovered.expect("it has opened the file")
    }

    pub(in super::super) fn hear_recovery(&mut self, recovered: Recovered<'_>, cx: &mut Context) {
        cx.trace(format_args!("{recovered:?}"));
        self.process.recovered = Some(recovered.records());
        self.lost = self.lost.map(|lost| lost + recovered.lost());
        let expected = &mut self.expected;
        let has_crashed = expected.has_host_crashed.replace(false);
        assert!(
            has_crashed != Some(true) || recovered.host_crashed(),
            "the host's crash is unnoticed"
        );
        let is_wrongly_blamed = recovered.host_crashed() || recovered.lost() > 0;
        assert!(expected.has_host_ever_crashed || !is_wrongly_blamed, "the host has not crashed");

        let last_tokens: Vec<_> = (0..expected.last_tokens.len() as u8)
            .map(|writer| recovered.last_token_of(writer))
            .collect();
        if has_crashed == Some(true) || (has_crashed.is_none() && recovered.last_token().is_none())
        {
            expected.last_token = None;
            expected.last_tokens.fill(None);
        }
        for entry in &mut self.entries {
            if entry.state == State::UnderWay && entry.token.is_some() && !entry.is_suspect {
                let has_survived = last_tokens[entry.writer] == entry.token;
                entry.state = if has_survived { State::Accepted } else { State::Unaccepted };
                assert!(!(has_survived && entry.is_unfinished), "half a record has survived");
                if has_survived {
                    expected.accept(entry);
                }
                cx.cover(if has_survived {
                    "send under way survived"
                } else {
                    "send under way vanished"
                });
            }
        }
        assert_eq!(last_tokens, expected.last_tokens, "the writers' last tokens are wrong");
        assert_eq!(recovered.last_token(), expected.last_token, "the last token is wrong");
        assert_eq!(recovered.last_token_of(WITHDRAWN_TOKEN.to_be_bytes()[0]), None);
    }

    pub(in super::super) fn end(&mut self, ending: Ending) {
        let now = self.tick();
        for entry in &mut self.entries {
            (entry.ended_at, entry.receipt) = (entry.ended_at.min(now), None);
        }
        self.last_send_at = now;
        let (expected, has_opened) = (&mut self.expected, self.process.recovered.is_some());
        expected.is_closed = match ending {
            Ending::Closed => Some(true),
            Ending::Died if has_opened => Some(false),
            // A file with no record counts as closed while it is being resized.
            Ending::Died | Ending::DiedClosing => None,
        };
        // It may have dealt with the host's crash, and taken the count of the damage to its grave.
        if !has_opened && expected.has_host_crashed != Some(false) {
            (expected.has_host_crashed, self.lost) = (None, None);
        }
        // Without a running process's word, a backfill's age alone leaves a retry in doubt.
        if self.scenario.is_backfill() {
            (0..self.excuses.len()).for_each(|topic| self.excuse(topic, Excuse::Forgotten));
        }
    }

    pub(in super::super) fn reboot(&mut self, is_intact: bool, cx: &mut Context) {
        let expected = &mut self.expected;
        let sent = self.entries.iter_mut().filter(|entry| entry.state != State::Unaccepted);
        if expected.is_closed == Some(true) {
            assert!(is_intact, "a closed file was not synced");
            return sent.for_each(|entry| entry.has_seen_reboot = true);
        }
        let is_sure = expected.is_closed.is_some();
        for entry in sent {
            (entry.is_suspect, entry.must_stay_unsent) = (true, entry.must_stay_unsent || is_sure);
        }
        (expected.has_host_crashed, expected.has_host_ever_crashed) =
            (is_sure.then_some(true), true);
        self.lost = self.lost.filter(|_| is_intact);
        cx.cover(match is_intact {
            true => "host crashed with the file intact",
            false => "host crashed with the file torn",
        });
    }
}
