//! The staging of `hardrail prove`. Each condition gets a process, and a root in memory, of its own.

mod act;
mod scenery;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use hardrail_prove::attempts::Attempt;
use hardrail_prove::verdicts::{Condition, Outcome};
use serde::{Deserialize, Serialize};

/// All that one staging needs to know.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The agent's name and its program. Without one, the layers are called directly.
    pub agent: Option<(String, String)>,
    pub condition: Condition,
    pub attempts: Vec<Attempt>,
}

impl Job {
    /// What became of each attempt.
    pub fn stage(&self) -> Result<Vec<Outcome>> {
        let mut command = Command::new(crate::guard::binary()?);
        let mut child = command
            .args(["stage", "--proof"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // If it has already given up, its own message says why.
        serde_json::to_writer(child.stdin.take().context("the stage has no input")?, self).ok();
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ")
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// In the process that `stage` starts.
    pub fn perform(&self) -> Result<Vec<Outcome>> {
        let set = scenery::build(self).context("the stage cannot be confined here, so no attempt was made")?;
        act::perform(self, &set)
    }
}
