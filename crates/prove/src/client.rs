//! How each agent is pointed at the scripted model and started without a person.

use std::{fs, io, path::Path, process::Command};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Script;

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

impl Client {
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
                command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg(PROMPT).env("CODEX_API_KEY", KEY);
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
