//! Hardrail's use of the kernel. All of the project's unsafe code is in this crate.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod isolate;
pub mod watchdog;
