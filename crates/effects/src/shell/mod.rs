//! Bash, followed without being run.
//!
//! A [`State`] is one way that the shell may be. Where a condition cannot be settled the walk goes on with both.

mod braces;
mod builtins;
mod conditions;
mod control;
mod expand;
mod parameters;
mod redirect;
mod scripts;
mod simple;
mod state;

pub(crate) use builtins::is_builtin;
pub(crate) use state::{State, Status, Stream};
