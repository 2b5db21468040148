//! Joins each decision to what came of it, in one pass and in bounded memory.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, RandomState},
    ops::ControlFlow,
};

use serde::Serialize;

use crate::{Error, Event, Journal, Position, Record, Verdict};

/// A decision is given up on after so many later ones.
const WINDOW: usize = 30_000;
/// The decisions of the first outcomes may have gone with a dropped file.
const AFTER_DROPPED: u64 = 100;

/// What came of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Ran,
    Failed,
    /// Hardrail refused it.
    Stopped,
    /// Hardrail passed it, and the agent did not run it.
    Refused,
    /// A person was asked, and said yes.
    Approved,
    /// A person was asked and did not say yes, or there was nobody to ask.
    Declined,
    /// It ran with no decision before it, or in spite of a denial: the guard failed open.
    Unguarded,
    /// No outcome is on record.
    Unknown,
}

impl Fate {
    pub const ALL: [Self; 8] = {
        use Fate::*;
        [Ran, Failed, Stopped, Refused, Approved, Declined, Unguarded, Unknown]
    };

    pub fn name(self) -> &'static str {
        ["ran", "failed", "stopped", "refused", "approved", "declined", "unguarded", "unknown"][self as usize]
    }
}

/// A record with what came of it.
#[derive(Debug, Serialize)]
pub struct Joined<'a> {
    #[serde(flatten)]
    pub record: Record<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Fate>,
}

struct Entry<T> {
    kept: T,
    /// `Unknown` while an outcome is awaited; nothing if the record is no call.
    fate: Option<Fate>,
    denied: bool,
    asked: bool,
    key: u64,
    gist: u64,
    turn: u64,
    /// It waits for `hardrail approve`, which may come long after the turn.
    code: Option<u64>,
}

struct Join<T> {
    entries: VecDeque<Entry<T>>,
    /// The ordinal of the first entry.
    base: u64,
    /// How many decisions of each key have had no outcome, and the ordinal from which to look for the first of them.
    /// They outlive their entries, so that a late outcome is no false alarm.
    waiting: HashMap<u64, (u32, u32)>,
    /// The entries that wait for a turn to end, or for a code to be approved.
    open: HashMap<u64, Vec<u64>>,
    hasher: RandomState,
}

impl Journal {
    /// Shows `keep` every decision, every other record that tells no outcome, and every outcome without a decision.
    /// Gives `emit` what was kept, in the same order, with its fate. Returns how many lines were no records.
    pub fn join<T>(
        &self,
        position: &mut Position,
        mut keep: impl FnMut(&Record) -> T,
        mut emit: impl FnMut(T, Option<Fate>),
    ) -> Result<u64, Error> {
        let (waiting, open) = Default::default();
        let mut join = Join { entries: VecDeque::new(), base: 0, waiting, open, hasher: RandomState::new() };
        let mut first = None;
        let unreadable = self.records(position, |record| {
            let first = *first.get_or_insert(record.seq);
            join.add(&record, first == 1 || record.seq > first + AFTER_DROPPED, &mut keep);
            join.drain(WINDOW, &mut emit);
            ControlFlow::Continue(())
        })?;
        join.drain(0, &mut emit);
        Ok(unreadable)
    }
}

impl<T> Join<T> {
    fn add(&mut self, record: &Record, past_is_known: bool, keep: &mut impl FnMut(&Record) -> T) {
        let turn = self.hash((&*record.session, &*record.subagent));
        let gist = self.hash((turn, record.gist()));
        let key = if record.id.is_empty() { gist } else { self.hash((&*record.session, &*record.id)) };
        let code = (!record.code.is_empty()).then(|| self.hash(&*record.code));
        let (denied, asked) = (record.verdict == Some(Verdict::Deny), record.verdict == Some(Verdict::Ask));
        let fate = match record.event {
            // Where Hardrail itself carries out the verdict, nothing else reports an outcome.
            Event::Decision if &*record.layer != "hook" && code.is_none() => {
                Some(if denied || asked { Fate::Stopped } else { Fate::Ran })
            }
            Event::Decision => {
                let ordinal = self.base + self.entries.len() as u64;
                self.open.entry(code.unwrap_or(turn)).or_default().push(ordinal);
                // Without an id, a refused call cannot be told from its retry.
                if !(denied && record.id.is_empty()) {
                    let waiting = self.waiting.entry(key).or_insert((0, ordinal as u32));
                    waiting.0 += 1;
                }
                Some(Fate::Unknown)
            }
            Event::Prompt => {
                let open = self.open.get(&turn).into_iter().flatten().rev();
                let mut indices = open.map_while(|ordinal| ordinal.checked_sub(self.base)).map(|index| index as usize);
                if let Some(index) = indices.find(|&index| self.entries[index].gist == gist) {
                    self.entries[index].asked = true;
                }
                return;
            }
            Event::Ran | Event::Failed | Event::Refused => {
                if self.outcome(key, record.event) || record.event == Event::Refused || !past_is_known {
                    return;
                }
                Some(Fate::Unguarded)
            }
            Event::TurnEnd => return self.settle(turn, Entry::without_outcome),
            Event::SubagentStop => {
                self.settle(turn, Entry::without_outcome);
                None
            }
            Event::Approval => {
                self.settle(code.unwrap_or_default(), |_| Fate::Approved);
                None
            }
            Event::SubagentStart | Event::Error => None,
        };
        self.entries.push_back(Entry { kept: keep(record), fate, denied, asked, key, gist, turn, code });
    }

    /// Gives an outcome to its decision, if it has one.
    fn outcome(&mut self, key: u64, event: Event) -> bool {
        let Some(waiting) = self.waiting.get_mut(&key) else { return false };
        let from = u64::from(waiting.1).saturating_sub(self.base) as usize;
        let mut later = self.entries.range_mut(from.min(self.entries.len())..).zip(from as u64..);
        if let Some((entry, index)) = later.find(|(entry, _)| entry.key == key && entry.fate == Some(Fate::Unknown)) {
            waiting.1 = (self.base + index) as u32;
            entry.fate = Some(match event {
                Event::Refused => entry.without_outcome(),
                _ if entry.denied => Fate::Unguarded,
                _ if entry.asked => Fate::Approved,
                Event::Failed => Fate::Failed,
                _ => Fate::Ran,
            });
        }
        waiting.0 -= 1;
        if waiting.0 == 0 {
            self.waiting.remove(&key);
        }
        true
    }

    fn settle(&mut self, what: u64, fate: impl Fn(&Entry<T>) -> Fate) {
        for ordinal in self.open.remove(&what).into_iter().flatten() {
            let entry = ordinal.checked_sub(self.base).and_then(|index| self.entries.get_mut(index as usize));
            if let Some(entry) = entry.filter(|entry| entry.fate == Some(Fate::Unknown)) {
                entry.fate = Some(fate(entry));
            }
        }
    }

    fn drain(&mut self, room: usize, emit: &mut impl FnMut(T, Option<Fate>)) {
        loop {
            let full = self.entries.len() > room;
            let Some(entry) = self.entries.pop_front_if(|entry| full || entry.fate != Some(Fate::Unknown)) else {
                break;
            };
            let what = entry.code.unwrap_or(entry.turn);
            if self.open.get(&what).is_some_and(|open| open.last() == Some(&self.base)) {
                self.open.remove(&what);
            }
            self.base += 1;
            let certain = entry.fate == Some(Fate::Unknown) && (entry.denied || entry.code.is_some());
            let fate = if certain { Some(entry.without_outcome()) } else { entry.fate };
            emit(entry.kept, fate);
        }
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}

impl<T> Entry<T> {
    fn without_outcome(&self) -> Fate {
        match (self.denied, self.asked) {
            (true, _) => Fate::Stopped,
            (_, true) => Fate::Declined,
            _ => Fate::Refused,
        }
    }
}
