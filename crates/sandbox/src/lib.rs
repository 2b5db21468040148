//! Hardrail's use of the kernel. All of the project's unsafe code is in this crate.
//!
//! [`run`] starts a [`Plan`]'s command confined, and asks a [`Warden`] about what it does.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod isolate;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod relay;
pub mod seatbelt;
#[cfg(target_os = "linux")]
pub mod theatre;
mod warden;
pub mod watchdog;

#[cfg(target_os = "linux")]
pub use linux::{die_by, run};
pub use plan::{Error, Limits, Means, Plan};
pub use relay::relay;
pub use warden::{Access, Anyone, Caller, FileRequest, Launch, Refusal, Ruling, Serve, Start, Warden};

/// No such file exists. A confined process that opens it to read and write gets a line to [`Warden::converse`].
pub const SUPERVISOR: &str = "/dev/hardrail";

#[cfg(not(target_os = "linux"))]
pub fn run(_: Plan, _: &mut dyn Warden) -> Result<(std::process::ExitStatus, Means), Error> {
    Err(Error::Unenforceable("a supervised sandbox needs Linux".into()))
}

#[cfg(not(target_os = "linux"))]
pub fn die_by(signal: i32) -> ! {
    std::process::exit(128 + signal)
}
