//! The policy and the places for one agent in one project, ready to judge its calls.

use anyhow::{Context, Result};
use hardrail_agents::{Call, claude};
use hardrail_effects::{Effect, effects, glob, path};
use hardrail_policy::{Decision, Places, Policy, Scene, Verdict, decide};

use crate::{homes::Homes, machine::Machine, scopes};

pub struct Guard {
    pub machine: Machine,
    pub homes: Homes,
    pub places: Places,
    pub policy: Policy,
}

pub fn current_folder() -> Result<String> {
    Ok(std::env::current_dir().context("the current folder cannot be found")?.to_string_lossy().into())
}

pub fn binary() -> Result<String> {
    Ok(std::env::current_exe().context("the path of this program cannot be found")?.to_string_lossy().into())
}

impl Guard {
    /// `start` is where the agent was started, and `cwd` where it is now.
    pub fn open(homes: Homes, start: &str, cwd: &str) -> Result<Self> {
        let machine = Machine::default();
        let (start, cwd) = (path::real(&machine, start), path::real(&machine, cwd));
        let mut places = Places::new(&machine, &homes.home, &start);
        let claude = path::real(&machine, &homes.claude);
        places.added = ["plans", "projects/*/memory"].map(|folder| path::join(&glob::escape(&claude), folder)).into();
        places.guarded = ["settings.json", "hooks", "plugins"].map(|name| path::join(&claude, name)).into();
        places.guarded.extend([homes.config.clone(), homes.state.clone()].into_iter().chain(binary().ok()));
        // An agent that has walked into another project meets that one's restrictions too.
        let starts = [&start, if path::within(&places.project, &cwd) { &start } else { &cwd }].map(String::as_str);
        let policy = scopes::load(&homes, &places, &starts)?;
        Ok(Guard { machine, homes, places, policy })
    }

    /// For a person at a terminal.
    pub fn here() -> Result<Self> {
        let cwd = current_folder()?;
        Guard::open(Homes::find(&[])?, &cwd, &cwd)
    }

    pub fn judge(&mut self, call: &Call) -> (Vec<Effect>, Decision) {
        let effects = effects(&call.steps, &call.cwd, &self.machine);
        let decide = |guard: &Guard| {
            decide(
                &guard.policy,
                &Scene { world: &guard.machine, places: &guard.places, agent_type: call.agent_type.as_deref() },
                &effects,
            )
        };
        let mut decision = decide(self);
        // The agent's own settings are only read when they could matter.
        if decision.verdict() != Verdict::Pass {
            let added =
                claude::added_folders(&self.machine, &self.homes.claude, &self.places.project, &self.places.home);
            if !added.is_empty() {
                self.places.added.extend(added);
                decision = decide(self);
            }
        }
        (effects, decision)
    }
}
