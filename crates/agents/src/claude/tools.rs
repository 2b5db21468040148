//! What Claude Code's tools do.

use hardrail_effects::{Hazard, Step};
use serde_json::{Map, Value};

use crate::{PayloadError, mcp};

struct Input(Map<String, Value>);

impl Input {
    fn optional(&mut self, key: &'static str) -> Result<Option<String>, PayloadError> {
        match self.0.remove(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(PayloadError::Field(key)),
        }
    }

    fn text(&mut self, key: &'static str) -> Result<String, PayloadError> {
        self.optional(key)?.ok_or(PayloadError::Field(key))
    }

    /// Anything but a clear no counts as yes.
    fn asks(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null() && *value != false && *value != "false")
    }

    fn edit(&mut self, path: String) -> Result<Step, PayloadError> {
        Ok(Step::Edit { path, old: self.text("old_string")?, new: self.text("new_string")? })
    }
}

pub fn steps(tool: &str, input: Map<String, Value>) -> Result<Vec<Step>, PayloadError> {
    let (mut steps, mut input) = (Vec::new(), Input(input));
    if input.asks("dangerouslyDisableSandbox") {
        steps.push(Step::Hazard(Hazard::LeaveSandbox, "run outside the sandbox".into()));
    }
    match tool {
        "Bash" => steps.push(Step::Shell(input.text("command")?)),
        // Read as bash, it still shows the programs that it starts; the rest cannot be told.
        "PowerShell" => steps
            .extend([Step::Shell(input.text("command")?), Step::Hazard(Hazard::Unparsable, "run PowerShell".into())]),
        "Monitor" => {
            steps.extend(input.optional("command")?.map(Step::Shell));
            steps
                .extend(input.0.get("ws").and_then(|socket| socket["url"].as_str()).map(|url| Step::Fetch(url.into())));
        }
        "Read" => steps.push(Step::Read(input.text("file_path")?)),
        "Write" => steps.push(Step::Write { path: input.text("file_path")?, content: input.text("content")? }),
        "Edit" => steps.push(input.text("file_path").and_then(|path| input.edit(path))?),
        "MultiEdit" => {
            let (path, edits) = (input.text("file_path")?, input.0.remove("edits").unwrap_or_default());
            for edit in serde_json::from_value::<Vec<_>>(edits)? {
                steps.push(Input(edit).edit(path.clone())?);
            }
        }
        "NotebookEdit" => steps.push(Step::Edit {
            path: input.text("notebook_path")?,
            old: String::new(),
            new: input.optional("new_source")?.unwrap_or_default(),
        }),
        "Grep" => {
            let shows = input.optional("output_mode")?.is_some_and(|mode| mode == "content");
            let glob = input.optional("glob")?.or(input.optional("type")?.map(|kind| format!("*.{kind}*")));
            steps.push(Step::Search { path: input.optional("path")?.unwrap_or(".".into()), glob, shows });
        }
        "WebFetch" => steps.push(Step::Fetch(input.text("url")?)),
        "ExitWorktree" if input.asks("discard_changes") => steps.push(Step::DiscardWorktree),
        _ => {
            let named = tool.strip_prefix("mcp__").and_then(|name| name.split_once("__"));
            steps.extend(named.map(|(server, tool)| mcp::steps(server, tool, &input.0)).unwrap_or_default());
        }
    }
    Ok(steps)
}
