//! Hardrail's use of the kernel. All of the project's unsafe code is in this crate.
//!
//! [`run`] starts a [`Plan`]'s command confined, and asks a [`Warden`] about what it does.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod isolate;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
#[cfg(target_os = "linux")]
mod relay;
pub mod seatbelt;
#[cfg(target_os = "linux")]
pub mod theatre;
mod warden;
pub mod watchdog;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

#[cfg(target_os = "linux")]
pub use linux::{die_by, run};
pub use plan::{Error, Limits, Means, Plan};
pub use warden::{Access, Anyone, Caller, FileRequest, Launch, Refusal, Ruling, Serve, Start, Tell, Warden};

/// No such file exists. A confined process that opens it to read and write gets a line to [`Warden::converse`].
pub const SUPERVISOR: &str = "/dev/hardrail";

/// Nothing listens at these two, but a connection there reaches [`Warden::connect`]: the proxy, and any name server.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 72)), 72);
pub const NAME_PORT: u16 = 53;

#[cfg(not(target_os = "linux"))]
pub fn run(_: Plan, _: &mut dyn Warden) -> Result<(std::process::ExitStatus, Means), Error> {
    Err(Error::Unenforceable("a supervised sandbox needs Linux".into()))
}

#[cfg(not(target_os = "linux"))]
pub fn die_by(signal: i32) -> ! {
    std::process::exit(128 + signal)
}
