//! One thin file for each command.

pub mod explain;
pub mod hook;
pub mod init;
pub mod rules;
pub mod run;
pub mod stage;
pub mod uninstall;
