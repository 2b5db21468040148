//! The journal: what was decided, and what came of it.
//!
//! A journal is a folder of JSON lines in which each record's hash covers the hash before it. Its `head` file holds the
//! end of the chain, so an append reads no record, and a journal whose end was cut off can be told from a shorter one.

mod append;
mod chain;
mod join;
pub mod otlp;
mod read;
mod record;
pub mod report;
pub mod stats;
pub mod suggest;
pub mod transcript;
mod verify;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use chain::digest;
pub use join::{Fate, Joined};
pub use read::Position;
pub use record::{Event, Record, Text, Verdict};
pub use verify::{Break, Verification};

/// The version of records and of the head.
const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub struct Journal {
    folder: PathBuf,
    pub retention: Retention,
}

/// A new file is started each day and whenever one is full. Old files are dropped then.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub days: u64,
    pub total_bytes: u64,
    pub file_bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 90, total_bytes: 1 << 30, file_bytes: 16 << 20 }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the journal in {}: {cause}", folder.display())]
pub struct Error {
    folder: PathBuf,
    cause: io::Error,
}

impl Journal {
    /// The journal under Hardrail's state folder. Nothing is opened yet.
    pub fn under(state: &Path) -> Self {
        Self { folder: state.join("journal"), retention: Retention::default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn error(&self, cause: io::Error) -> Error {
        Error { folder: self.folder.clone(), cause }
    }

    /// A file is named after the number of its first record.
    fn file(&self, first: u64) -> PathBuf {
        let mut path = self.folder.join(chain::decimal(first));
        path.as_mut_os_string().push(".jsonl");
        path
    }

    /// The files that exist, oldest first.
    fn files(&self) -> io::Result<Vec<u64>> {
        let mut files = Vec::new();
        for entry in present(self.folder.read_dir())?.into_iter().flatten() {
            let name = entry?.file_name();
            files.extend(name.to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse::<u64>().ok()));
        }
        files.sort_unstable();
        Ok(files)
    }
}

fn present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
