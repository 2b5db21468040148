//! Finds and reads the managed, user and project policies.

use std::{fmt, fs, io};

use hardrail_effects::path;
use hardrail_policy::{Grants, Places, Policy, PolicyError, PolicyFile, Scope, Scoped};

use crate::homes::Homes;

pub const PROJECT_FILE: &str = "hardrail.toml";
const MANAGED_FILE: &str = "/etc/hardrail/policy.toml";

#[derive(Debug)]
pub enum Broken {
    Unreadable { path: String, cause: io::Error },
    Invalid { path: String, text: String, error: PolicyError },
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Broken::Unreadable { path, cause } => write!(f, "the policy {path} cannot be read: {cause}"),
            Broken::Invalid { path, text, error } => {
                let line = text.lines().nth(error.line - 1).unwrap_or_default();
                write!(f, "the policy {path} is broken at {error}\n  {} | {}", error.line, crate::message::line(line))
            }
        }
    }
}

impl std::error::Error for Broken {}

/// Every `hardrail.toml` in or above one of `starts` applies, so a nearer one can only add to a farther one.
pub fn load(homes: &Homes, places: &Places, starts: &[&str]) -> Result<Policy, Broken> {
    let project = places.project.as_str();
    let mut wanted = vec![
        (Scope::Managed, MANAGED_FILE.into(), project),
        (Scope::User, path::join(&homes.config, "policy.toml"), project),
    ];
    for folder in starts.iter().flat_map(|start| path::ancestors(start)) {
        let found = (Scope::Project, path::join(folder, PROJECT_FILE), folder);
        if !wanted.contains(&found) {
            wanted.push(found);
        }
    }
    let mut policy = Policy::default();
    for (scope, path, folder) in wanted {
        if let Some(file) = read(&path)? {
            let grants = if scope == Scope::Project { Grants::default() } else { file.granted() };
            policy.files.push(Scoped { scope, path, folder: folder.into(), file, grants });
        }
    }
    Ok(policy)
}

fn read(path: &str) -> Result<Option<PolicyFile>, Broken> {
    // A link that leads nowhere is a policy that cannot be read, not one that is absent.
    if fs::symlink_metadata(path)
        .is_err_and(|error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    {
        return Ok(None);
    }
    let text = fs::read_to_string(path).map_err(|cause| Broken::Unreadable { path: path.into(), cause })?;
    PolicyFile::parse(&text).map(Some).map_err(|error| Broken::Invalid { path: path.into(), text, error })
}
