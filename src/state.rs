//! Hardrail's own files: JSON with a format version, private to the person.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::files;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: Option<T>,
}

/// None if there is no such file.
pub fn read<T: DeserializeOwned>(file: &str) -> Result<Option<T>> {
    let Some(text) = files::read(file)? else { return Ok(None) };
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str::<Stored<T>>(text) {
        Ok(Stored { format: FORMAT, content: Some(content) }) => Ok(Some(content)),
        _ if serde_json::from_str::<Stored<serde::de::IgnoredAny>>(text).is_ok_and(|it| it.format > FORMAT) => {
            bail!("{file} was written by a newer Hardrail; upgrade")
        }
        _ => bail!("{file} is damaged; a person can remove it, and with it what it remembered"),
    }
}

pub fn text(content: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Stored { format: FORMAT, content: Some(content) })? + "\n")
}

pub fn write(file: &str, content: &impl Serialize) -> Result<()> {
    files::write(file, &text(content)?, 0o600)
}

/// Keeps other commands from changing what is in `folder`, until the result is dropped.
pub fn lock(folder: &str) -> Result<File> {
    let opened = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| File::open(folder));
    opened.and_then(|lock| lock.lock().map(|()| lock)).with_context(|| format!("cannot lock {folder}"))
}

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}
