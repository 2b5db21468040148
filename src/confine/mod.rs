//! Runs a command in the sandbox, under the policy. [`Confined`] is the way in, for `hardrail run` and for any check.

mod access;
mod agent;
mod asks;
mod checkout;
mod environment;
pub mod foresee;
mod gate;
pub mod line;
mod macos;
mod paths;
mod reviews;
mod sieve;
mod supervisor;

use std::{ffi::OsString, io, os::unix::fs::PermissionsExt, path::PathBuf, process::ExitStatus};

use anyhow::{Context, Result};
use hardrail_sandbox::{Error, Means, Plan, Refusal};

use self::{agent::Agent, paths::Paths, supervisor::Supervisor};
use crate::guard::Guard;

/// A command that is ready to start. Its `plan` may be adjusted first: streams, directory, a time limit.
pub struct Confined {
    pub plan: Plan,
    /// The names of the variables that it does not get.
    pub withheld: Vec<String>,
    /// The agent that it was recognised as.
    pub agent: Option<&'static str>,
    supervisor: Supervisor,
}

pub struct Ended {
    pub status: ExitStatus,
    /// On Linux.
    pub means: Option<Means>,
    /// Each once, in order.
    pub refusals: Vec<Refusal>,
}

impl Confined {
    /// If the command is an agent and `pin_hook` is set, its hook is on for the run whatever its settings say.
    pub fn new(guard: Guard, argv: Vec<OsString>, pin_hook: bool) -> Result<Self> {
        Self::at(guard, argv, pin_hook, std::env::current_dir().context("the current folder cannot be found")?)
    }

    pub fn at(guard: Guard, mut argv: Vec<OsString>, pin_hook: bool, directory: PathBuf) -> Result<Self> {
        let name = argv.first().context("there is no command to run")?.clone();
        let program = locate(&name)
            .ok_or(Error::Start { program: name.clone().into(), cause: io::ErrorKind::NotFound.into() })?;
        let agent = Agent::named(&name.to_string_lossy());
        let (mut environment, withheld) = environment::split(&guard.policy, agent);
        let paths = Paths::new(&guard, agent);
        let hook = agent
            .map(|agent| agent.prepare(&guard.homes, &paths, &mut argv, &mut environment, pin_hook))
            .transpose()?
            .flatten();

        let plan = Plan { program, arguments: argv, environment, directory, search: paths.search(), ..Plan::default() };
        let supervisor = Supervisor::new(guard, paths, agent, hook, &plan);
        Ok(Confined { plan, withheld, agent: agent.map(|agent| agent.name), supervisor })
    }

    pub fn run(mut self) -> Result<Ended, Error> {
        if cfg!(target_os = "macos") {
            let status = macos::run(self.plan, &self.supervisor.paths, self.supervisor.agent)?;
            return Ok(Ended { status, means: None, refusals: Vec::new() });
        }
        let ended = hardrail_sandbox::run(self.plan, &mut self.supervisor);
        let refusals = self.supervisor.finish();
        ended.map(|(status, means)| Ended { status, means: Some(means), refusals })
    }
}

/// As a shell would find it.
pub fn locate(name: &OsString) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(is_program)
}
