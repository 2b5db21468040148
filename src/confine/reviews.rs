//! Files that must be writable, but not in every part.

use std::{collections::BTreeSet, io::Write};

use hardrail_effects::{Action, Step, World, effects, glob};
use hardrail_policy::Finding;
use serde_json::Value;

use super::paths::Paths;
use crate::machine::Machine;

/// Beyond what the hook asks about: these make git act on another folder, or start a helper by its address.
const REDIRECTS: &str = "core.worktree\n*|core.attributesfile\n*|protocol.*allow\n*|*.update\n!*|*\next::*|url.ext::*";

/// A setting in `new`, and not in `old`, that makes git run a program. Git itself reads both.
pub fn git_settings(paths: &Paths, old: &[u8], new: &[u8]) -> Result<Option<Finding>, &'static str> {
    let machine = Machine::default();
    let settings = |content: &[u8]| {
        let mut file = tempfile::NamedTempFile::new_in(paths.private_folder()?).ok()?;
        file.write_all(content).ok()?;
        let listing =
            machine.git("/", &["config", "--null", "--list", "--no-includes", "--file", file.path().to_str()?])?;
        Some(listing.split_terminator('\0').map(str::to_owned).collect::<BTreeSet<_>>())
    };
    let (old, new) = (settings(old).unwrap_or_default(), settings(new).ok_or("Git cannot read the new content.")?);
    let is_submodules =
        |setting: &str| setting.strip_prefix("core.worktree\n").is_some_and(|to| to.starts_with("../../../"));
    if new.difference(&old).any(|setting| glob::any(REDIRECTS, setting) && !is_submodules(setting)) {
        return Err("It would point git at another folder or program.");
    }
    // Taking away the place of the hooks is a way to skip them.
    let dropped = old.difference(&new).filter(|setting| setting.starts_with("core.hookspath\n"));
    let steps = new.difference(&old).chain(dropped).map(|setting| {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        Step::Shell(
            ["git", "config", "--global", "--", key, value]
                .map(|word| format!("'{}' ", word.replace('\'', r"'\''")))
                .concat(),
        )
    });
    let mut effects = effects(&steps.collect::<Vec<_>>(), "/", &machine);
    effects.retain(|effect| matches!(effect.action, Action::Hazard { .. }));
    Ok(paths.decide(&machine, &effects).findings.into_iter().next())
}

/// Claude Code keeps its counters and the servers that it starts in one file.
pub fn adds_server(old: &[u8], new: &[u8]) -> bool {
    let servers = |content: &[u8]| {
        let settings: Value = serde_json::from_slice(content).ok()?;
        let scopes =
            settings["projects"].as_object().into_iter().flat_map(|projects| projects.values()).chain([&settings]);
        Some(
            scopes
                .filter_map(|scope| scope["mcpServers"].as_object())
                .flat_map(|all| all.values())
                .map(Value::to_string)
                .collect::<BTreeSet<_>>(),
        )
    };
    servers(new).is_none_or(|new| !new.is_subset(&servers(old).unwrap_or_default()))
}
