//! Counts: which rules fire, which never do, and what people answer.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Error, Event, Fate, Journal, Position, Record, Verdict};

/// So many answers of one kind, and none of the other, are a habit.
pub const HABIT: u64 = 3;
const MOST_ERRORS: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    pub first: String,
    pub last: String,
    pub decisions: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub outcomes: BTreeMap<Fate, u64>,
    /// The busiest first.
    pub rules: Vec<RuleStats>,
    pub never_fired: Vec<String>,
    pub always_approved: Vec<String>,
    /// The guard's own faults, by message.
    pub errors: BTreeMap<String, u64>,
    pub unreadable: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct RuleStats {
    pub rule: String,
    pub denied: u64,
    pub asked: u64,
    pub approved: u64,
    pub declined: u64,
    pub last: String,
}

/// Counts as [`Journal::join`] goes along.
#[derive(Default)]
pub(crate) struct Tally {
    stats: Stats,
    rules: BTreeMap<String, RuleStats>,
}

impl Tally {
    /// Returns the rule that asked, for [`Self::fate`].
    pub fn record(&mut self, record: &Record) -> Option<String> {
        let stats = &mut self.stats;
        if stats.first.is_empty() {
            stats.first.push_str(&record.time);
        }
        (*record.time).clone_into(&mut stats.last);
        if record.event == Event::Error {
            let known = stats.errors.len() < MOST_ERRORS || stats.errors.contains_key(&*record.detail);
            *stats.errors.entry(if known { &record.detail } else { "others" }.to_owned()).or_default() += 1;
        }
        let verdict = record.verdict.filter(|_| record.event == Event::Decision)?;
        stats.decisions += 1;
        *stats.verdicts.entry(verdict).or_default() += 1;
        if verdict == Verdict::Pass || record.rule.is_empty() {
            return None;
        }
        let rule = self.rules.entry(record.rule.to_string()).or_default();
        (*record.time).clone_into(&mut rule.last);
        *if verdict == Verdict::Ask { &mut rule.asked } else { &mut rule.denied } += 1;
        (verdict == Verdict::Ask).then(|| record.rule.to_string())
    }

    pub fn fate(&mut self, asked_by: Option<String>, fate: Option<Fate>) {
        let Some(fate) = fate else { return };
        *self.stats.outcomes.entry(fate).or_default() += 1;
        if let Some(rule) = asked_by.and_then(|rule| self.rules.get_mut(&rule)) {
            rule.approved += u64::from(fate == Fate::Approved);
            rule.declined += u64::from(matches!(fate, Fate::Declined | Fate::Stopped));
        }
    }

    pub fn finish(self, rules: &[&str], unreadable: u64) -> Stats {
        let never_fired =
            rules.iter().filter(|&&rule| !self.rules.contains_key(rule)).map(|&rule| rule.into()).collect();
        let mut rules: Vec<_> = self.rules.into_iter().map(|(rule, counts)| RuleStats { rule, ..counts }).collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.denied + rule.asked));
        let habits = rules.iter().filter(|rule| rule.approved >= HABIT && rule.declined == 0);
        let always_approved = habits.map(|rule| rule.rule.clone()).collect();
        Stats { rules, never_fired, always_approved, unreadable, ..self.stats }
    }
}

/// The statistics of the records that are `wanted`. `rules` are the ids in force, to tell which never fired.
pub fn stats(journal: &Journal, rules: &[&str], wanted: impl Fn(&Record) -> bool) -> Result<Stats, Error> {
    let tally = std::cell::RefCell::new(Tally::default());
    let unreadable = journal.join(
        &mut Position::default(),
        |record| wanted(record).then(|| tally.borrow_mut().record(record)),
        |kept, fate| kept.into_iter().for_each(|asked_by| tally.borrow_mut().fate(asked_by, fate)),
    )?;
    Ok(tally.into_inner().finish(rules, unreadable))
}
