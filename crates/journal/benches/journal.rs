//! `cargo bench -p hardrail-journal -- STATE [RECORDS]` fills the journal under STATE, and times reading it.

use std::{env, error::Error, path::Path, time::Instant};

use hardrail_journal::{Event, Journal, Record, Verdict, stats::stats};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let scratch = tempfile::tempdir()?;
    let journal = Journal::under(arguments.first().map_or(scratch.path(), Path::new));
    let records: u64 = arguments.get(1).map_or(Ok(1_000_000), |count| count.parse())?;

    let start = Instant::now();
    for number in 0..records {
        journal.append(record(number))?;
    }
    println!("append  {:?} each, {} MB", start.elapsed() / records.max(1) as u32, journal.size()? >> 20);
    let start = Instant::now();
    let verified = journal.verify()?;
    println!("verify  {:?}, {} records, {} breaks", start.elapsed(), verified.records, verified.breaks.len());
    let start = Instant::now();
    let counted = stats(&journal, &[], |_| true)?;
    println!("stats   {:?}, {} decisions", start.elapsed(), counted.decisions);
    Ok(())
}

/// Decisions and their outcomes, in sessions of 500 calls.
fn record(number: u64) -> Record<'static> {
    let call = number / 2;
    let asks = call.is_multiple_of(50);
    let outcome = Record {
        event: Event::Ran,
        layer: "hook".into(),
        agent: "claude".into(),
        session: format!("{:08x}-b99b-49c3-8516-d3ea1d44fa26", call / 500).into(),
        id: format!("toolu_{call:024}").into(),
        tool: "Bash".into(),
        call: if asks {
            "git push --force".into()
        } else {
            format!("cargo test -p app case_{call} 2>&1 | tail").into()
        },
        ..Record::default()
    };
    if number % 2 == 1 {
        return outcome;
    }
    Record {
        event: Event::Decision,
        verdict: Some(if asks { Verdict::Ask } else { Verdict::Pass }),
        rule: if asks { "git/force-push" } else { "" }.into(),
        cwd: "/home/dev/app".into(),
        action: "run".into(),
        effects: if asks { vec!["run git push".into()] } else { vec!["run cargo test".into(), "run tail".into()] },
        policy: "5f0c1d2e3a4b5c6d".into(),
        ..outcome
    }
}
