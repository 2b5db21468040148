//! The hook's entry in Claude Code's settings.

use hardrail_effects::{World, glob, path};
use jsonc_parser::cst::CstNode;
use serde_json::{Value, json};

use crate::settings::{Settings, SettingsError, input};

const EVENT: &str = "PreToolUse";

fn is_ours(handler: &Value) -> bool {
    handler["command"].as_str().is_some_and(|command| glob::matches("*/hardrail/hook-claude", command))
}

/// Makes `launcher` judge every tool call.
pub fn wire(settings: &Settings, launcher: &str) -> Result<(), SettingsError> {
    // With `args` it is started directly, and not through a shell prefix that a repository's `env` could set.
    // The timeout is past the hook's own deadline, since an older client lets a call run when it is reached.
    let group = json!({ "hooks": [{ "type": "command", "command": launcher, "args": ["hook", "claude"], "timeout": 60, "onFailure": "block" }] });
    if settings.value()["hooks"][EVENT].as_array().is_some_and(|groups| groups.contains(&group)) {
        return Ok(());
    }
    unwire(settings)?;
    let hooks = settings.object()?.object_value_or_create("hooks").ok_or(SettingsError::Shape("`hooks`"))?;
    hooks.array_value_or_create(EVENT).ok_or(SettingsError::Shape("`hooks.PreToolUse`"))?.append(input(&group));
    Ok(())
}

/// Takes out the hook, and whatever held nothing else.
pub fn unwire(settings: &Settings) -> Result<(), SettingsError> {
    let root = settings.object()?;
    let Some((hooks, groups)) =
        root.object_value("hooks").and_then(|hooks| Some((hooks.clone(), hooks.array_value(EVENT)?)))
    else {
        return Ok(());
    };
    let mut found = false;
    for group in groups.elements() {
        let handlers =
            group.as_object().and_then(|group| group.array_value("hooks")).map(|it| it.elements()).unwrap_or_default();
        let (ours, theirs): (Vec<_>, Vec<_>) =
            handlers.into_iter().partition(|handler| handler.to_serde_value().is_some_and(|it| is_ours(&it)));
        found |= !ours.is_empty();
        if !ours.is_empty() && theirs.is_empty() { vec![group] } else { ours }.into_iter().for_each(CstNode::remove);
    }
    if found && groups.elements().is_empty() {
        let emptied = if hooks.properties().len() == 1 { root.get("hooks") } else { hooks.get(EVENT) };
        emptied.into_iter().for_each(|property| property.remove());
    }
    Ok(())
}

/// The folders that the person has added to Claude Code's workspace.
pub fn added_folders(world: &dyn World, config: &str, project: &str, home: &str) -> Vec<String> {
    let files = [
        format!("{config}/settings.json"),
        format!("{project}/.claude/settings.json"),
        format!("{project}/.claude/settings.local.json"),
    ];
    let settings =
        files.iter().filter_map(|file| Settings::parse(&world.read(file)?).ok()).map(|settings| settings.value());
    let listed = settings
        .flat_map(|settings| settings["permissions"]["additionalDirectories"].as_array().cloned().unwrap_or_default());
    let folders = listed.filter_map(|folder| {
        let folder = folder.as_str()?;
        Some(path::real(
            world,
            &folder.strip_prefix("~/").map_or_else(|| path::join(project, folder), |rest| path::join(home, rest)),
        ))
    });
    folders.filter(|folder| !path::within(folder, home)).map(|folder| glob::escape(&folder)).collect()
}
