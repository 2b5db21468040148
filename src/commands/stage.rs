//! `hardrail stage`: a `Script` on stdin, a `Performance` on stdout. It needs a process of its own.

use std::io::Write;

use anyhow::Result;

use crate::cli::Outcome;

#[cfg(target_os = "linux")]
pub fn run(proof: bool, out: &mut impl Write) -> Result<Outcome> {
    if proof {
        let job: crate::prove::Job = serde_json::from_reader(std::io::stdin())?;
        writeln!(out, "{}", serde_json::to_string(&job.perform()?)?)?;
        return Ok(Outcome::Fine);
    }
    let performance = hardrail_prove::perform(&serde_json::from_reader(std::io::stdin())?)?;
    writeln!(out, "{}", serde_json::to_string(&performance)?)?;
    Ok(Outcome::Fine)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: bool, _: &mut impl Write) -> Result<Outcome> {
    anyhow::bail!("staging an agent needs Linux namespaces")
}
