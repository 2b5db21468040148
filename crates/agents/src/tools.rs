//! Any agent's tool call as one of Claude Code's, and so as steps.

use hardrail_effects::{Step, path};
use hardrail_shell::quote;
use serde_json::{Map, Value};

use crate::{Agent, Call, PayloadError, claude, patch};

/// A call, and what the journal keeps of it.
pub struct Request {
    pub call: Call,
    /// The agent's own name for the tool.
    pub tool: String,
    /// Other names by which a policy may forbid it.
    pub aliases: Vec<String>,
    /// What kind of text `subject` is.
    pub action: &'static str,
    /// The command line, the path, the URL, a patch's headers, or else the input as JSON. Never a file's content.
    pub subject: String,
}

/// Claude Code's argument, and the other agents' names for it.
const ARGUMENTS: &[(&str, &[&str])] = &[
    ("command", &["cmd", "chars", "input"]),
    ("file_path", &["filePath", "absolute_path", "path"]),
    ("content", &["file_text", "contents"]),
    ("old_string", &["oldString", "old_str"]),
    ("new_string", &["newString", "new_str"]),
    ("glob", &["include_pattern", "include"]),
];
const FOLDERS: [&str; 3] = ["workdir", "dir_path", "working_directory"];

/// The tools whose subject is one argument: the action, and the argument.
const SUBJECTS: &[(&str, &str, &str)] = &[
    ("Bash", "run", "command"),
    ("Monitor", "run", "command"),
    ("Read", "read", "file_path"),
    ("Write", "write", "file_path"),
    ("Edit", "edit", "file_path"),
    ("MultiEdit", "edit", "file_path"),
    ("NotebookEdit", "edit", "notebook_path"),
    ("WebFetch", "fetch", "url"),
];

impl Agent {
    pub fn request(&self, tool: String, input: Value, mut cwd: String) -> Result<Request, PayloadError> {
        let mut names = self.names(&tool).into_iter();
        let name = names.next().unwrap_or_else(|| tool.clone());
        let foreign = self.name != claude::AGENT.name;
        let mut input = match input {
            Value::Object(input) => input,
            Value::String(text) if foreign => {
                serde_json::from_str(&text).unwrap_or_else(|_| Map::from_iter([("patchText".into(), text.into())]))
            }
            Value::Null if !foreign => return Err(PayloadError::Field("tool_input")),
            other => serde_json::from_value::<Option<_>>(other)?.unwrap_or_default(),
        };
        let is_patch = foreign && name == "Edit" && (tool.ends_with("patch") || input.contains_key("patchText"));
        if foreign && !is_patch && !name.starts_with("mcp__") {
            translate(&name, &mut input, &mut cwd);
        }
        let text = |key: &str| input.get(key).and_then(Value::as_str);
        let single = SUBJECTS
            .iter()
            .find(|(known, ..)| *known == name)
            .and_then(|&(_, action, key)| Some((action, text(key)?.to_owned())));
        let (mut steps, (action, subject)) = if is_patch {
            let patch =
                text("patchText").or(text("command")).or(text("input")).ok_or(PayloadError::Field("tool_input"))?;
            let headers: Vec<_> =
                patch.lines().filter(|line| line.trim().starts_with("***") && line.contains(':')).collect();
            (patch::steps(patch), ("patch", headers.join("\n")))
        } else {
            let subject = single.map_or_else(|| serde_json::to_string(&input).map(|json| ("tool", json)), Ok)?;
            (if foreign { foreign_steps(&tool, &name, input)? } else { claude::steps(&name, input)? }, subject)
        };
        let aliases = names.chain((name != tool).then(|| tool.clone())).collect();
        steps.insert(0, Step::Tool(name));
        Ok(Request { call: Call { cwd, agent_type: None, steps }, tool, aliases, action, subject })
    }

    /// What Claude Code would call `tool`, the likeliest first: a server's name may itself hold the separator.
    fn names(&self, tool: &str) -> Vec<String> {
        if let Some((_, name)) = self.tools.iter().find(|(own, _)| *own == tool) {
            return vec![(*name).into()];
        }
        let named = self
            .mcp
            .filter(|_| !tool.starts_with("mcp__"))
            .and_then(|(prefix, gap)| Some((tool.strip_prefix(prefix)?, gap)));
        let Some((rest, gap)) = named else { return Vec::new() };
        let splits =
            rest.match_indices(gap).take(8).map(|(at, _)| format!("mcp__{}__{}", &rest[..at], &rest[at + gap.len()..]));
        splits.collect()
    }

    /// Its own tools that a policy's `name` stands for.
    pub(crate) fn tools_for<'t>(&'t self, name: &'t str) -> impl Iterator<Item = &'static str> + 't {
        self.tools
            .iter()
            .filter(move |(own, known)| known.eq_ignore_ascii_case(name) || *own == name)
            .map(|(own, _)| *own)
    }
}

fn translate(name: &str, input: &mut Map<String, Value>, cwd: &mut String) {
    for (key, others) in ARGUMENTS.iter().filter(|(key, _)| !(name == "Grep" && *key == "file_path")) {
        if !input.contains_key(*key)
            && let Some(value) = others.iter().find_map(|other| input.remove(*other))
        {
            input.insert((*key).into(), value);
        }
    }
    if name == "Bash" {
        if let Some(folder) = FOLDERS.iter().find_map(|key| input.get(*key)?.as_str()) {
            *cwd = path::normal(&path::join(cwd, folder));
        }
        if let Some(Value::Array(argv)) = input.get("command") {
            let words: Vec<_> = argv.iter().filter_map(Value::as_str).map(quote).collect();
            input.insert("command".into(), words.join(" ").into());
        }
    }
}

/// Where another agent's tool is more, or less, than its counterpart.
fn foreign_steps(tool: &str, name: &str, mut input: Map<String, Value>) -> Result<Vec<Step>, PayloadError> {
    let texts = |keys: &[&str]| -> Vec<String> {
        let values = keys.iter().filter_map(|key| input.get(*key));
        let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        values.filter_map(Value::as_str).map(String::from).collect()
    };
    Ok(match name {
        "Grep" => {
            let mode = input.get("output_mode").map(|mode| mode == "content");
            let shows = mode.unwrap_or(input.get("names_only") != Some(&true.into()));
            let glob = Some(texts(&["glob"]).join(" ")).filter(|glob| !glob.is_empty());
            let paths = Some(texts(&["path", "paths", "dir_path", "file_path"])).filter(|paths| !paths.is_empty());
            paths
                .unwrap_or_else(|| vec![".".into()])
                .into_iter()
                .map(|path| Step::Search { path, glob: glob.clone(), shows })
                .collect()
        }
        "Read" if tool == "read_many_files" => {
            let named = |glob: String| {
                Step::Shell(format!("cat -- {}", glob.split('*').map(quote).collect::<Vec<_>>().join("*")))
            };
            texts(&["glob", "paths"]).into_iter().map(named).collect()
        }
        "WebFetch" if !input.contains_key("url") => {
            let prompt = texts(&["prompt"]).join(" ");
            let words = prompt.split(|c: char| c.is_whitespace() || "<>()\"',".contains(c));
            words.filter(|word| word.contains("://")).map(|url| Step::Fetch(url.into())).collect()
        }
        "Edit" | "Write" if tool == "Delete" => {
            vec![Step::Delete(texts(&["file_path"]).pop().ok_or(PayloadError::Field("file_path"))?)]
        }
        _ => {
            let optional: &[&str] = match name {
                "Edit" => &["old_string", "new_string"],
                "Write" => &["content"],
                _ => &[],
            };
            for key in optional {
                input.entry(*key).or_insert("".into());
            }
            return claude::steps(name, input);
        }
    })
}

/// The steps of a call as the journal kept it.
pub fn recorded_steps(agent: &Agent, tool: &str, action: &str, subject: &str) -> Option<Vec<Step>> {
    let path = subject.to_owned();
    let mut steps = match action {
        "run" => vec![Step::Shell(path)],
        "read" => vec![Step::Read(path)],
        "write" => vec![Step::Write { path, content: String::new() }],
        "edit" => vec![Step::Edit { path, old: String::new(), new: String::new() }],
        "fetch" => vec![Step::Fetch(path)],
        "patch" => patch::steps(subject),
        "tool" => return Some(agent.request(tool.into(), subject.parse().ok()?, "/".into()).ok()?.call.steps),
        _ => return None,
    };
    steps.extend(
        (!tool.is_empty()).then(|| Step::Tool(agent.names(tool).into_iter().next().unwrap_or_else(|| tool.into()))),
    );
    Some(steps)
}
