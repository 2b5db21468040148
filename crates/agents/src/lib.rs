//! Each coding agent's payloads, answers and configuration files. Text in, text out: the caller does the I/O.

pub mod claude;
mod mcp;
mod settings;

use hardrail_effects::Step;
pub use settings::{Settings, SettingsError};

/// A tool call, in terms that no agent owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub cwd: String,
    /// The type of the subagent that makes it.
    pub agent_type: Option<String>,
    pub steps: Vec<Step>,
}

impl Call {
    /// The text that the spans of its effects point into.
    pub fn command(&self) -> Option<&str> {
        self.steps.iter().find_map(|step| if let Step::Shell(command) = step { Some(command.as_str()) } else { None })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("the call's description is not valid: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the call's description has no usable `{0}`")]
    Field(&'static str),
}

/// What a hook process prints, and its exit status.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub status: u8,
}
