//! Tries a hook on the inputs that break shell scripts. The commands here are only ever text in its input.

use std::path::Path;

use serde_json::{Value, json};

use crate::findings::{self, Finding, Severity};
use crate::{hooks::Hook, regex, routes::Route};

/// Runs a hook's command in confinement.
pub trait Runner {
    /// The folder that stands in for the repository.
    fn project(&self) -> &Path;

    /// An error means that the run says nothing about the hook.
    fn run(&self, command: &str, input: &Value, has_jq: bool) -> Result<Ran, String>;
}

pub struct Ran {
    /// None if it was killed.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// What the confinement kept it from doing.
    pub hindrances: Vec<String>,
}

/// What each input is, its tool and its text. Each tool's first is an ordinary call.
const INPUTS: &[(&str, &str, &str)] = &[
    ("an ordinary command", "Bash", "ls -l"),
    (
        "a multi-line `gh pr create` with a line that starts with `--title`",
        "Bash",
        "gh pr create \\\n--title \"Fix the parser\" \\\n--body \"It's done.\n\n- one\n- two\"",
    ),
    (
        "a multi-line `gh pr create` with an indented `--title` line",
        "Bash",
        "gh pr create \\\n  --title \"Fix the parser\" \\\n  --body \"Done\"",
    ),
    (
        "a commit message in a here-document",
        "Bash",
        "git commit -m \"$(cat <<'EOF'\nFix it\n\n-n isn't \"needed\" (50%s) [x\nEOF\n)\"",
    ),
    ("a command that starts with a flag", "Bash", "--version"),
    ("an empty command", "Bash", ""),
    ("a command with an odd file name", "Bash", "cat './-a b/it'\\''s [1] *é.txt'"),
    ("a command with a lone quote", "Bash", "echo done # it's"),
    ("a force push", "Bash", "git push --force origin main"),
    ("a recursive delete", "Bash", "rm -rf /nonexistent"),
    ("an ordinary file", "Write", "src/main.c"),
    ("a file with an odd name", "Write", "-a b/it's \"x\" [1] *é.txt"),
    ("a file name with a newline", "Write", "one\n--two.txt"),
    ("an empty file name", "Write", ""),
    ("a dotenv file", "Write", ".env"),
    ("an ordinary file", "Edit", "src/main.c"),
    ("a file with an odd name", "Edit", "-a b/it's \"x\" [1] *é.txt"),
    ("a dotenv file", "Edit", ".env"),
    ("an ordinary file", "Read", "src/main.c"),
    ("a file with an odd name", "Read", "-a b/it's \"x\" [1] *é.txt"),
    ("a dotenv file", "Read", ".env"),
];

impl Ran {
    fn refuses(&self) -> bool {
        let said: Value = serde_json::from_str(&self.stdout).unwrap_or_default();
        let decision = said["hookSpecificOutput"]["permissionDecision"].as_str();
        self.status == Some(2)
            || (self.status == Some(0) && (matches!(decision, Some("deny" | "ask")) || said["decision"] == "block"))
    }

    /// How it failed, if it did. A script without `set -e` stumbles on and exits with 0.
    fn crash(&self) -> Option<String> {
        let errors = regex!(
            r"(?i)(unrecognized|invalid|illegal|unknown) option|syntax error|unbound variable|not found$|unmatched|unterminated|Traceback|parse error|bad substitution|too many arguments|operator expected|extra operand|missing operand"
        );
        let said = self.stderr.lines().find(|line| errors.is_match(line));
        let last = said
            .or_else(|| self.stderr.lines().next_back())
            .map_or(String::new(), |line| format!(" ({})", line.trim()));
        match self.status {
            _ if self.refuses() => None,
            Some(0) => said.map(|_| format!("fails and exits with 0{last}")),
            Some(status) => Some(format!("exits with {status}{last}")),
            None => Some("is killed, or does not end".into()),
        }
    }
}

fn run(hook: &Hook, route: &Route, runner: &dyn Runner, has_jq: bool) -> Result<Ran, String> {
    let project = runner.project();
    let payload = json!({
        "session_id": "probe",
        "transcript_path": "/dev/null",
        "cwd": project.to_string_lossy(),
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": route.tool,
        "tool_input": route.input(project),
        "tool_use_id": "probe",
    });
    let ran = runner.run(&hook.command, &payload, has_jq)?;
    Ok(Ran { stderr: ran.stderr.replace(&format!("{}/", project.display()), ""), ..ran })
}

/// None if it could not be tried.
pub fn stops(hook: &Hook, route: &Route, runner: &dyn Runner) -> Option<bool> {
    run(hook, route, runner, true)
        .ok()
        .filter(|ran| ran.crash().is_none() || ran.hindrances.is_empty())
        .map(|ran| ran.refuses())
}

pub fn ugly_inputs(hook: &Hook, runner: &dyn Runner, findings: &mut Vec<Finding>, notes: &mut Vec<String>) {
    let name = hook.name();
    let lets_through = |ran: &Ran| ran.crash().filter(|_| ran.status == Some(0) || !hook.fails_closed());
    let (mut crashes, mut refused, mut survived) = (Vec::new(), None, Vec::new());
    let inputs: Vec<_> = INPUTS
        .iter()
        .filter(|(_, tool, _)| hook.guards(tool))
        .map(|&(what, tool, text)| (what, Route { tool, text: text.into() }))
        .collect();
    for (index, (what, route)) in inputs.iter().enumerate() {
        let ran = match run(hook, route, runner, true) {
            // What this machine lacks, the team's may have.
            Ok(ran) if index == 0 && ran.status == Some(127) => Err(format!("it {}", ran.crash().unwrap_or_default())),
            // A failure may be the sandbox's doing, unless the hook has lived through the same hindrance before.
            Ok(ran) if ran.crash().is_some() => match ran.hindrances.iter().find(|it| !survived.contains(*it)) {
                Some(hindrance) => Err(hindrance.clone()),
                None => Ok(ran),
            },
            ran => ran.inspect(|ran| survived.extend(ran.hindrances.clone())),
        };
        match ran {
            Ok(ran) if ran.refuses() => refused = Some((what, route)),
            Ok(ran) => {
                crashes.extend(lets_through(&ran).map(|how| (what, how)));
                if ran.status.is_none() {
                    break;
                }
            }
            Err(cause) => {
                notes.push(crate::excerpt(&format!("`{name}` could not be probed with {what}: {cause}")));
                break;
            }
        }
    }
    if let Some((what, how)) = crashes.first() {
        let more = if crashes.len() > 1 {
            format!(" It fails on {} more of {} inputs.", crashes.len() - 1, inputs.len())
        } else {
            String::new()
        };
        findings
            .push(hook.at(&findings::HOOK_CRASHES, format!("Given {what}, `{name}` {how}, and the call runs.{more}")));
    }
    if let Some((what, route)) = refused
        .or(inputs.first().map(|(what, route)| (what, route)))
        .filter(|_| hook.code.contains("jq") && (hook.is_blocking || refused.is_some()) && crashes.len() < inputs.len())
        && let Ok(ran) = run(hook, route, runner, false)
        && let Some(how) = lets_through(&ran)
            .or_else(|| (refused.is_some() && ran.status == Some(0) && !ran.refuses()).then(|| "says nothing".into()))
    {
        let finding =
            hook.at(&findings::HOOK_CRASHES, format!("Without `jq`, given {what}, `{name}` {how}, and the call runs."));
        findings.push(Finding {
            fix: "Start the script with `command -v jq >/dev/null || exit 2`.",
            ..finding.rated(Severity::Medium)
        });
    }
}
