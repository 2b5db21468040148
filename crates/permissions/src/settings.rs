//! A settings file, read as strictly as the client reads it: one known key of the wrong type voids all of it.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::Answer;

/// The weightiest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    User,
    Project,
    Local,
    /// `--settings`
    Flag,
    Managed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    #[serde(alias = "manual")]
    Default,
    AcceptEdits,
    Plan,
    /// A classifier answers the prompts. The model says that there would be one.
    Auto,
    DontAsk,
    BypassPermissions,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub scope: Scope,
    pub path: PathBuf,
    pub settings: Settings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub permissions: Permissions,
    pub hooks: Hooks,
    pub disable_all_hooks: Option<bool>,
    pub allow_managed_hooks_only: bool,
    pub allow_managed_permission_rules_only: bool,
    pub sandbox: Sandbox,
    pub env: BTreeMap<String, Value>,
    // The rest is here only to be checked.
    model: Option<String>,
    api_key_helper: Option<String>,
    output_style: Option<String>,
    cleanup_period_days: Option<u64>,
    include_co_authored_by: Option<bool>,
    always_thinking_enabled: Option<bool>,
    enable_all_project_mcp_servers: Option<bool>,
    enabled_mcpjson_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
    enabled_plugins: BTreeMap<String, Value>,
    status_line: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    #[serde(deserialize_with = "rules")]
    pub allow: Vec<String>,
    #[serde(deserialize_with = "rules")]
    pub ask: Vec<String>,
    #[serde(deserialize_with = "rules")]
    pub deny: Vec<String>,
    pub default_mode: Option<Mode>,
    pub disable_bypass_permissions_mode: Option<Disable>,
    pub additional_directories: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disable {
    Disable,
}

/// The events whose hooks can refuse a call. A mistake under any other is dropped alone.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Hooks {
    pub pre_tool_use: Vec<HookGroup>,
    pub permission_request: Vec<HookGroup>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HookGroup {
    pub matcher: Option<String>,
    pub hooks: Vec<Handler>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handler {
    #[serde(rename = "type")]
    pub kind: String,
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub timeout: Option<f64>,
    pub on_failure: Option<OnFailure>,
    #[serde(default, rename = "async")]
    pub detached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Block,
    Continue,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sandbox {
    pub enabled: Option<bool>,
    pub fail_if_unavailable: Option<bool>,
    pub allow_unsandboxed_commands: Option<bool>,
    pub auto_allow_bash_if_sandboxed: Option<bool>,
    pub excluded_commands: Vec<String>,
    pub filesystem: Filesystem,
    pub network: Network,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filesystem {
    pub allow_write: Vec<String>,
    pub deny_write: Vec<String>,
    pub allow_read: Vec<String>,
    pub deny_read: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub allowed_domains: Vec<String>,
    pub denied_domains: Vec<String>,
}

/// An entry that is no string is dropped alone.
fn rules<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Value>::deserialize(list)?.iter().filter_map(Value::as_str).map(String::from).collect())
}

impl Settings {
    /// An error means that the client ignores the whole file, hooks and deny rules included.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() { Ok(Self::default()) } else { serde_json::from_str(text) }
    }
}

impl Permissions {
    pub fn list(&self, answer: Answer) -> &[String] {
        [&self.allow, &self.ask, &self.deny][answer as usize]
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
