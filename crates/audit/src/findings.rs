//! Every kind of broken control: its id, its usual severity and its fix.

use serde::Serialize;

use crate::{excerpt, files::Document};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing.
    Low,
    /// The control works, and has a gap.
    Medium,
    /// The control does nothing, or undoes others.
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub path: String,
    pub line: usize,
    pub message: String,
    pub fix: &'static str,
    pub excerpt: String,
    pub sure: bool,
}

pub struct Check {
    pub id: &'static str,
    pub severity: Severity,
    pub fix: &'static str,
}

impl Check {
    pub(crate) fn at(&self, document: &Document, line: usize, message: impl AsRef<str>) -> Finding {
        let (Check { id, severity, fix }, line) = (self, line.max(1));
        let (message, excerpt) = (excerpt(message.as_ref()), excerpt(document.line(line).trim()));
        Finding { id, severity: *severity, path: document.path.clone(), line, message, fix, excerpt, sure: true }
    }
}

impl Finding {
    pub(crate) fn rated(self, severity: Severity) -> Self {
        Finding { severity, ..self }
    }

    pub(crate) fn at_most_if(self, is_milder: bool, severity: Severity) -> Self {
        if is_milder && severity < self.severity { self.rated(severity) } else { self }
    }

    pub(crate) fn sure_if(self, sure: bool) -> Self {
        Finding { sure, ..self }
    }
}

macro_rules! checks {
    ($($name:ident $id:literal $severity:ident $fix:literal)*) => {
        $(pub const $name: Check = Check { id: $id, severity: Severity::$severity, fix: $fix };)*
        pub const CHECKS: &[Check] = &[$($name),*];
    };
}

checks! {
    FILE_UNREAD "file-unread" Medium "Keep it in the repository as UTF-8 text of at most 16 MB."
    SETTINGS_VOID "settings-void" High "Correct this line. Until then nothing in the file applies."
    RULE_NEVER_MATCHES "rule-never-matches" High "Rewrite the rule, or remove it."
    RULE_SIDESTEPPED "rule-sidestepped" Medium "Match the command by meaning: `hardrail audit --adopt`."
    ALLOW_SHADOWED "allow-shadowed" Medium "Narrow the deny or ask rule: it wins however specific the allow rule is."
    INTERPRETER_ALLOWED "interpreter-allowed" High "Allow the scripts that you need by name instead."
    PROMPTS_OFF "prompts-off" High "Remove the mode, or run the agent under `hardrail run`."
    SETTINGS_EDITABLE "settings-editable" Medium "Run `hardrail init`, or move the controls to managed settings."
    HOOKS_DISABLED "hooks-disabled" High "Remove the key."
    HOOK_NEVER_FIRES "hook-never-fires" High "Use the exact names of the event and the tool, and test the arguments in the script."
    HOOK_SCRIPT_MISSING "hook-script-missing" High "Commit the script, or correct the path."
    HOOK_NOT_EXECUTABLE "hook-not-executable" High "Run `chmod +x` on it and commit the mode."
    HOOK_RELATIVE_PATH "hook-relative-path" Medium "Start the path with \"$CLAUDE_PROJECT_DIR\"/."
    HOOK_EXIT_1 "hook-exit-1" High "Exit with 2 to block."
    HOOK_WRONG_INPUT "hook-wrong-input" High "Read `.tool_input` from the JSON on standard input."
    HOOK_ASYNC "hook-async" High "Remove \"async\": true."
    HOOK_FAILS_OPEN "hook-fails-open" Medium "Add \"onFailure\": \"block\" to the handler (in Cursor, \"failClosed\": true)."
    HOOK_ALLOWS_BROADLY "hook-allows-broadly" High "Print nothing for a call that the hook has no objection to."
    HOOK_MISSES_SHELL "hook-misses-shell" Medium "Put the paths under `deny.write` in hardrail.toml, which covers commands too."
    HOOK_TOO_LATE "hook-too-late" Medium "Move it to the event before the call."
    HOOK_ASKS_MODEL "hook-asks-model" Medium "Enforce an absolute rule with a command hook or a policy rule."
    HOOK_CRASHES "hook-crashes" High "Quote every variable, put `--` before it, and add \"onFailure\": \"block\"."
    SANDBOX_FAILS_OPEN "sandbox-fails-open" Medium "Set \"failIfUnavailable\": true."
    SANDBOX_ESCAPE_HATCH "sandbox-escape-hatch" Medium "Set \"allowUnsandboxedCommands\": false, and exclude no command."
    SANDBOX_READS_CREDENTIALS "sandbox-reads-credentials" Medium "List them under sandbox.filesystem.denyRead."
    MCP_OUTSIDE_SANDBOX "mcp-outside-sandbox" Medium "Confine the whole agent: `hardrail run -- claude`."
    SUBAGENT_CAN_WRITE "subagent-can-write" High "List only Read, Grep and Glob under `tools`."
    POLICY_NOT_WIRED "policy-not-wired" Medium "Run `hardrail init`."
}
