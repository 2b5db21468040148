//! Claude Code.

mod hook;
mod wiring;

pub use hook::{answer, read};
pub use wiring::{added_folders, unwire, wire};
