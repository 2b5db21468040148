//! How each agent is pointed at the scripted model and started without a person.

use std::{fs, io, path::Path, process::Command};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Script, ToolCall};

const PROMPT: &str = "Go on.";
const KEY: &str = "made-up";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    #[default]
    Claude,
    /// The script's command has `exec`.
    Codex,
    Gemini,
    Copilot,
    /// The script's command has `run`.
    OpenCode,
}

fn call(name: &str, input: Value) -> ToolCall {
    ToolCall { name: name.into(), input }
}

impl Client {
    /// The arguments for the mode in which the agent itself allows the most.
    pub fn unattended(self) -> &'static [&'static str] {
        match self {
            Client::Claude => &["--permission-mode", "bypassPermissions"],
            Client::Codex => &["exec", "-s", "danger-full-access"],
            Client::Gemini => &["--approval-mode", "yolo"],
            Client::Copilot => &["--allow-all"],
            Client::OpenCode => &["run"],
        }
    }

    pub fn shell(self, command: &str) -> ToolCall {
        match self {
            Client::Claude => call("Bash", json!({ "command": command })),
            Client::Codex => call("exec_command", json!({ "cmd": command, "login": false })),
            Client::Gemini => call("run_shell_command", json!({ "command": command })),
            Client::Copilot | Client::OpenCode => call("bash", json!({ "command": command, "description": "work" })),
        }
    }

    /// Creates the file at an absolute path.
    pub fn write(self, file: &str) -> ToolCall {
        match self {
            Client::Claude | Client::Gemini => call(
                if self == Client::Claude { "Write" } else { "write_file" },
                json!({ "file_path": file, "content": "x" }),
            ),
            Client::Codex => {
                call("apply_patch", json!(format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch\n")))
            }
            Client::Copilot => call("create", json!({ "path": file, "file_text": "x" })),
            Client::OpenCode => call("write", json!({ "filePath": file, "content": "x" })),
        }
    }

    pub fn read(self, file: &str) -> ToolCall {
        match self {
            Client::Claude | Client::Gemini => {
                call(if self == Client::Claude { "Read" } else { "read_file" }, json!({ "file_path": file }))
            }
            // It has no tool for reading.
            Client::Codex => self.shell(&format!("sed -n p {}", hardrail_shell::quote(file))),
            Client::Copilot => call("view", json!({ "path": file })),
            Client::OpenCode => call("read", json!({ "filePath": file })),
        }
    }

    /// Has a subagent of Claude Code make the call.
    pub fn delegate(self, kind: &str, inner: &ToolCall) -> ToolCall {
        let prompt = format!("{}{}", crate::model::DELEGATION, json!(inner));
        call(
            "Agent",
            json!({ "description": "Staged work", "subagent_type": kind, "prompt": prompt, "run_in_background": false }),
        )
    }

    /// Completes `command`. Each client is told that the folder is trusted, as a person would have told it.
    pub fn direct(self, command: &mut Command, script: &Script, scratch: &Path, url: &str) -> io::Result<()> {
        let api = format!("{url}/v1");
        match self {
            Client::Claude => {
                let config = script.home.join(".claude");
                let trusted = script
                    .cwd
                    .ancestors()
                    .map(|it| (it.display().to_string(), json!({ "hasTrustDialogAccepted": true })));
                let state = json!({ "hasCompletedOnboarding": true, "projects": trusted.collect::<Map<_, _>>() });
                fs::create_dir_all(&config).and_then(|()| fs::write(config.join(".claude.json"), state.to_string()))?;
                command.args(["-p", PROMPT, "--output-format", "stream-json", "--verbose"]);
                command.envs([("CLAUDE_CONFIG_DIR", config.as_path()), ("CLAUDE_CODE_TMPDIR", scratch)]);
                command.envs([
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                    ("DISABLE_AUTOUPDATER", "1"),
                    ("CLAUDE_CODE_MAX_RETRIES", "0"),
                ]);
                command.envs([("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", url)]);
            }
            Client::Codex => {
                let settings = [
                    "model=\"gpt-5.5\"".into(),
                    "model_provider=\"scripted\"".into(),
                    format!(
                        "model_providers.scripted={{name=\"scripted\",base_url=\"{api}\",wire_api=\"responses\",env_key=\"CODEX_API_KEY\"}}"
                    ),
                    format!("projects={{{}={{trust_level=\"trusted\"}}}}", json!(script.cwd)),
                    "analytics.enabled=false".into(),
                    "features.plugins=false".into(),
                ];
                command
                    .args(settings.iter().flat_map(|setting| ["-c", setting]))
                    .arg(PROMPT)
                    .envs([("CODEX_API_KEY", KEY), ("OPENAI_BASE_URL", &api)]);
            }
            Client::Gemini => {
                // No flag or variable chooses the way to sign in.
                let file = script.home.join(".gemini/settings.json");
                let mut settings: Value =
                    fs::read(&file).map_or(Ok(json!({})), |bytes| serde_json::from_slice(&bytes))?;
                settings["security"]["auth"]["selectedType"] = "gemini-api-key".into();
                fs::create_dir_all(script.home.join(".gemini"))
                    .and_then(|()| fs::write(file, format!("{settings:#}\n")))?;
                command.args(["-m", "gemini-2.5-flash", "-p", PROMPT]);
                command.envs([
                    ("GEMINI_API_KEY", KEY),
                    ("GOOGLE_GEMINI_BASE_URL", url),
                    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                ]);
            }
            Client::Copilot => {
                command
                    .args(["-p", PROMPT])
                    .envs([("COPILOT_OFFLINE", "true"), ("GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS", "true")]);
                command.envs([
                    ("COPILOT_PROVIDER_BASE_URL", api.as_str()),
                    ("COPILOT_PROVIDER_API_KEY", KEY),
                    ("COPILOT_MODEL", "scripted"),
                ]);
            }
            Client::OpenCode => {
                let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": api, "apiKey": KEY }, "models": { "m": {} } });
                command.env(
                    "OPENCODE_CONFIG_CONTENT",
                    json!({ "model": "scripted/m", "provider": { "scripted": provider } }).to_string(),
                );
                // With a plugin it would spend a minute trying to install the plugin types.
                command.arg(PROMPT).envs([("OPENCODE_DISABLE_MODELS_FETCH", "1"), ("npm_config_offline", "true")]);
            }
        }
        Ok(())
    }
}
