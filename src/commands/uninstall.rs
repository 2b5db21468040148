//! `hardrail uninstall`.

use std::io::Write;

use anyhow::{Context, Result};
use hardrail_agents::{Settings, claude};
use hardrail_effects::{Repository, path};
use hardrail_policy::Places;

use super::init::{STARTER, Wiring};
use crate::cli::{Outcome, confirm};
use crate::{files, guard::current_folder, homes::Homes, machine::Machine, scopes::PROJECT_FILE};

/// Take out what `init` put in. Rules that you wrote stay
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hardrail uninstall --yes")]
pub struct Arguments {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<Outcome> {
    // The policy is not loaded: a broken one must not stand in the way.
    let (homes, machine) = (Homes::find(&[])?, Machine::default());
    let wiring = Wiring::of(&homes);
    let present = files::read(&wiring.settings)?;
    let restored = match (&present, wiring.read_receipt()?) {
        (Some(text), Some(receipt)) if *text == receipt.after && receipt.before.is_none() => None,
        (Some(text), receipt) => {
            let text = receipt
                .filter(|receipt| receipt.after == *text)
                .and_then(|receipt| receipt.before)
                .unwrap_or(text.clone());
            let unwire =
                || Settings::parse(&text).and_then(|settings| claude::unwire(&settings).map(|()| settings.text()));
            Some(if text.contains("hardrail") {
                unwire().with_context(|| format!("{} was left as it is", wiring.settings))?
            } else {
                text
            })
        }
        (None, _) => None,
    };
    confirm(&format!("Take the hook out of {}?", wiring.settings), arguments.yes)?;
    match restored {
        _ if restored == present => writeln!(out, "The hook was not in {}.", wiring.settings)?,
        Some(text) => files::write(&wiring.settings, &text, 0o600)
            .and_then(|()| Ok(writeln!(out, "Took the hook out of {}.", wiring.settings)?))?,
        None => files::remove(&path::real(&machine, &wiring.settings), &homes.home)
            .and_then(|()| Ok(writeln!(out, "Removed {}.", wiring.settings)?))?,
    }
    files::remove(&wiring.launcher, &homes.home).and(files::remove(&wiring.receipt, &homes.home))?;
    let project = Places::new(&machine, &homes.home, &current_folder()?).project;
    let policy = path::join(&project, PROJECT_FILE);
    let is_untouched = std::fs::read(&policy).is_ok_and(|bytes| bytes == STARTER.as_bytes());
    if is_untouched && !Repository::holding(&machine, &project).is_some_and(|it| it.tracks(&policy)) {
        files::remove(&policy, &project)?;
        writeln!(out, "Removed {policy}, which held no rule.")?;
    }
    Ok(Outcome::Fine)
}
