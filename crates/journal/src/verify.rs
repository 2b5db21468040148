//! Checks the chain.

use std::{fs::File, io, ops::ControlFlow, path::PathBuf};

use serde::Serialize;

use crate::{
    Error, Journal, Position,
    append::HEAD_LOST,
    chain::{self, Head, Link},
    present,
};

const MOST_BREAKS: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub records: u64,
    /// The number and hash of the last record. Kept somewhere else, they show later whether the chain was rewritten.
    pub last: u64,
    pub hash: String,
    /// The first hundred.
    pub breaks: Vec<Break>,
}

#[derive(Debug, Serialize)]
pub struct Break {
    pub file: PathBuf,
    pub line: u64,
    pub problem: String,
}

impl Journal {
    /// Finds edited, removed, reordered and cut-off records. Others may go on writing meanwhile.
    pub fn verify(&self) -> Result<Verification, Error> {
        self.check().map_err(|cause| self.error(cause))
    }

    fn check(&self) -> io::Result<Verification> {
        let head_path = self.folder.join("head");
        let head = match present(File::open(&head_path))? {
            Some(file) => chain::lock(&file).and_then(|()| Head::read(&file))?,
            None => None,
        };
        let mut found = Verification::default();
        let mut report = |file, line, problem| {
            if found.breaks.len() < MOST_BREAKS {
                found.breaks.push(Break { file, line, problem });
            }
        };
        let mut last = head.map_or(Link::ORIGIN, |head| head.dropped);
        let (mut place, mut highest) = ((0, 0), last.seq);
        self.lines(&mut Position { file: last.seq + 1, offset: 0 }, |file, line| {
            place = (file, if place.0 == file { place.1 + 1 } else { 1 });
            let Some((link, covered)) = Link::claimed(line) else {
                report(self.file(file), place.1, "this line is cut off, or no record".to_owned());
                return ControlFlow::Continue(());
            };
            let problem = if link.seq <= highest {
                Some(format!("record {} is out of order: it stands after record {highest}", link.seq))
            } else if link.seq > highest + 1 {
                Some(format!("{} missing or moved", records(highest + 1, link.seq - 1)))
            } else if last.seq == highest && !last.leads_to(link, covered) {
                Some(format!("record {} was edited", link.seq))
            } else if head.is_some_and(|head| head.last.seq == link.seq && head.last != link) {
                Some(format!("record {} is not the one that was written: the chain was rewritten", link.seq))
            } else {
                let notice = covered.rsplit(|&byte| byte == b'"').nth(3) == Some(HEAD_LOST.as_bytes());
                notice.then(|| HEAD_LOST.to_owned())
            };
            if let Some(problem) = problem {
                report(self.file(file), place.1, problem);
            }
            (last, highest) = (link, highest.max(link.seq));
            found.records += 1;
            ControlFlow::Continue(())
        })?;
        match head {
            Some(head) if head.last.seq > highest => {
                let problem = format!("{} cut off", records(highest + 1, head.last.seq));
                report(self.file(head.file), if place.0 == head.file { place.1 + 1 } else { 1 }, problem);
            }
            None if place.0 > 0 => report(head_path, 1, "the head is missing or damaged".to_owned()),
            _ => {}
        }
        (found.last, found.hash) = (last.seq, String::from_utf8_lossy(&last.hash).into_owned());
        Ok(found)
    }
}

fn records(first: u64, last: u64) -> String {
    if first == last { format!("record {first} is") } else { format!("records {first} to {last} are") }
}
