//! `hardrail init`.

use std::io::Write;

use anyhow::{Context, Result};
use hardrail_agents::{Settings, claude};
use hardrail_effects::path;
use hardrail_shell::quote;
use serde::{Deserialize, Serialize};

use super::explain;
use crate::cli::{Outcome, confirm};
use crate::guard::{Guard, binary};
use crate::{files, homes::Homes, scopes::PROJECT_FILE};

pub const STARTER: &str = include_str!("starter.toml");
const DEMONSTRATION: &str = "cat README.md ~/.ssh/id_ed25519";

/// Write a short hardrail.toml, and wire the hook into your agent's settings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hardrail init --yes")]
pub struct Arguments {
    /// The agent to wire
    #[arg(long, value_parser = ["claude"])]
    agent: Option<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

/// The files that wire the hook into Claude Code.
pub struct Wiring {
    pub settings: String,
    pub launcher: String,
    pub receipt: String,
}

/// Lets `uninstall` restore settings to the byte, if nobody has changed them since.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub before: Option<String>,
    pub after: String,
}

impl Wiring {
    pub fn of(homes: &Homes) -> Self {
        let own = |name| path::join(&homes.state, name);
        Wiring {
            settings: path::join(&homes.claude, "settings.json"),
            launcher: own("hook-claude"),
            receipt: own("claude-receipt.json"),
        }
    }

    pub fn read_receipt(&self) -> Result<Option<Receipt>> {
        Ok(files::read(&self.receipt)?.and_then(|text| serde_json::from_str(&text).ok()))
    }
}

/// Turns every failure into status 2, the only one that an older client takes for a refusal.
fn launcher(homes: &Homes, settings: &str) -> Result<String> {
    let binary = binary()?;
    let pins: Vec<_> = homes.pins().into_iter().map(quote).collect();
    let advice = format!(
        "Hardrail refused this call: {binary} is missing or has failed. Tell the user to install it again and run `hardrail init`, or to take its hook out of {settings}."
    );
    Ok(format!(
        "#!/bin/sh\n# Written by `hardrail init`.\n{} hook claude {} && exit 0\n[ $? = 2 ] || printf '%s\\n' {} >&2\nexit 2\n",
        quote(&binary),
        pins.join(" "),
        quote(&advice)
    ))
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<Outcome> {
    let mut guard = Guard::here()?;
    let wiring = Wiring::of(&guard.homes);
    let before = files::read(&wiring.settings)?;
    let wire = || {
        Settings::parse(before.as_deref().unwrap_or("{}\n"))
            .and_then(|settings| claude::wire(&settings, &wiring.launcher).map(|()| settings.text()))
    };
    let after = wire().with_context(|| format!("{} was left as it is", wiring.settings))?;
    let policy = path::join(&guard.places.project, PROJECT_FILE);
    let has_policy = guard.policy.files.iter().any(|scoped| scoped.path == policy);
    let is_wired = before.as_ref() == Some(&after);
    if !has_policy || !is_wired {
        confirm(&format!("Set up {policy}, and the hook in {}?", wiring.settings), arguments.yes)?;
    }
    if !has_policy {
        files::write(&policy, STARTER, 0o644)?;
    }
    files::write(&wiring.launcher, &launcher(&guard.homes, &wiring.settings)?, 0o700)?;
    if !is_wired {
        files::write(&wiring.receipt, &serde_json::to_string(&Receipt { before, after: after.clone() })?, 0o600)?;
        files::write(&wiring.settings, &after, 0o600)?;
    }
    writeln!(out, "{} {policy}", if has_policy { "Kept" } else { "Wrote" })?;
    writeln!(
        out,
        "Claude Code is wired in {}. The hook guards every project that you open, not only this one.\n",
        wiring.settings
    )?;
    let (_, decision) = guard.judge(&explain::call(DEMONSTRATION, None)?);
    write!(out, "This is what a refusal looks like:\n\n{}", explain::underlined(&decision, DEMONSTRATION))?;
    writeln!(out, "Add your rules to {PROJECT_FILE}, and try them with `hardrail explain 'COMMAND'`.")?;
    Ok(Outcome::Fine)
}
