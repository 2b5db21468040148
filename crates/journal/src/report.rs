//! The journal as one self-contained page.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
};

use serde::Serialize;

use crate::{
    Error, Fate, Joined, Journal, Position, Record, Verdict,
    stats::{Stats, Tally},
};

/// The style sheet of all of Hardrail's pages.
pub const STYLE: &str = include_str!("../assets/style.css");

/// A page lists the latest records of each kind, passed and not, up to so many. Its counts cover all of them.
const MOST_LISTED: usize = 10_000;
const HOUR: usize = "2000-01-01T00".len();

#[derive(Serialize)]
struct Page {
    stats: Stats,
    /// Passes, asks and denials in each hour.
    hours: BTreeMap<String, [u64; 3]>,
    records: Vec<Joined<'static>>,
    omitted: u64,
}

/// The page for the records that are `wanted`. `rules` are the ids in force.
pub fn html(journal: &Journal, rules: &[&str], wanted: impl Fn(&Record) -> bool) -> Result<String, Error> {
    let tally = RefCell::new(Tally::default());
    let mut hours = BTreeMap::<String, [u64; 3]>::new();
    let (mut listed, mut omitted) = ([VecDeque::new(), VecDeque::new()], 0);
    let unreadable = journal.join(
        &mut Position::default(),
        |record| wanted(record).then(|| (tally.borrow_mut().record(record), record.owned())),
        |kept, outcome| {
            let Some((asked_by, record)) = kept else { return };
            tally.borrow_mut().fate(asked_by, outcome);
            if let Some((verdict, hour)) = record.verdict.zip(record.time.get(..HOUR)) {
                hours.entry(hour.to_owned()).or_default()[verdict as usize] += 1;
            }
            let ordinary = record.verdict == Some(Verdict::Pass) && outcome != Some(Fate::Unguarded);
            let list = &mut listed[usize::from(ordinary)];
            list.push_back(Joined { record, outcome });
            omitted += u64::from(list.len() > MOST_LISTED && list.pop_front().is_some());
        },
    )?;
    let mut records: Vec<_> = listed.into_iter().flatten().collect();
    records.sort_by_key(|joined| joined.record.seq);
    let page = Page { stats: tally.into_inner().finish(rules, unreadable), hours, records, omitted };
    // Without a `<`, no text can end the element that holds it. The script writes text only through `textContent`.
    let data = serde_json::to_string(&page).map_err(|cause| journal.error(cause.into()))?.replace('<', "\\u003c");
    let script = include_str!("../assets/report.js");
    Ok(format!(include_str!("../assets/report.html"), style = STYLE, data = data, script = script))
}
