//! Hardrail's use of the kernel. All of the project's unsafe code is in this crate.
//!
//! [`run`] starts a [`Plan`]'s command confined, and asks a [`Warden`] about what it does.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod isolate;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod warden;
pub mod watchdog;

#[cfg(target_os = "linux")]
pub use linux::{die_by, relay, run};
pub use plan::{Error, Limits, Means, Plan};
pub use warden::{Access, Anyone, Caller, FileRequest, Launch, Refusal, Ruling, Serve, Warden};

/// No such file exists. A confined process that opens it to read and write gets a line to [`Warden::converse`].
pub const SUPERVISOR: &str = "/dev/hardrail";
