//! `hardrail run`, as an ordinary user, with namespaces and as on stock Ubuntu 24.04. No hook is involved unless said.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod claude;
mod gate;
mod git;
mod machine;
mod network;
mod processes;
mod refusals;
mod work;
