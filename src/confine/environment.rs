//! Which variables get into the sandbox.

use std::ffi::OsString;

use hardrail_effects::glob;
use hardrail_policy::Policy;

use super::agent::Agent;

const SECRET_NAMES: &str = "*TOKEN*|*SECRET*|*PASSWORD*|*PASSWD*|*PASSPHRASE*|*CREDENTIAL*|*APIKEY*|*_KEY|*_KEY_ID|*_PASS|*_PWD|*_PAT|*_AUTH|*_DSN|\
    BW_SESSION|OP_SESSION_*";

/// What is passed on, and the names of what is not.
pub fn split(policy: &Policy, agent: Option<&Agent>) -> (Vec<(OsString, OsString)>, Vec<String>) {
    let is_granted = |name: &str| {
        let mut grants = policy.granting().flat_map(|it| &it.grants.sandbox.env);
        grants.any(|grant| glob::matches(grant, name)) || agent.is_some_and(|agent| glob::any(agent.keys, name))
    };
    let (withheld, kept): (Vec<_>, Vec<_>) = std::env::vars_os().partition(|(name, value)| {
        let name = name.to_string_lossy();
        looks_secret(&name, &value.to_string_lossy()) && !is_granted(&name)
    });
    (kept, withheld.into_iter().map(|(name, _)| name.to_string_lossy().into()).collect())
}

pub fn set(variables: &mut Vec<(OsString, OsString)>, name: &str, value: &str) {
    variables.retain(|(own, _)| own != name);
    variables.push((name.into(), value.into()));
}

fn looks_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_count = name.contains("TOKENS") && value.parse::<u32>().is_ok();
    let is_file = value.starts_with('/') && std::path::Path::new(value).exists();
    let is_setting = is_count || is_file || glob::any("|0|1|true|false", value);
    glob::any(SECRET_NAMES, &name) && !is_setting || !hardrail_secrets::find(value).is_empty()
}

#[test]
fn secrets_are_told_from_settings() {
    for (name, value) in [
        ("GITHUB_TOKEN", "x1"),
        ("PGPASSWORD", "123456"),
        ("npm_config__auth", "abc"),
        ("URL", "mysql://root:s3cr3t-pw@db/app"),
    ] {
        assert!(looks_secret(name, value), "{name}");
    }
    for (name, value) in [
        ("MAX_THINKING_TOKENS", "8000"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("PWD", "/"),
        ("TOKEN_FILE", "/etc/passwd"),
        ("GIT_CONFIG_KEY_0", "a.b"),
    ] {
        assert!(!looks_secret(name, value), "{name}");
    }
}
