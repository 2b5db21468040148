//! Finds and reads the managed, user and project policies.

use std::{fmt, fs, io};

use anyhow::Context;
use hardrail_effects::{World, path};
use hardrail_policy::{Places, Policy, PolicyError, PolicyFile, Scope, Scoped};

use crate::{homes::Homes, trust::Stores};

pub const PROJECT_FILE: &str = "hardrail.toml";
pub const MANAGED_FILE: &str = "/etc/hardrail/policy.toml";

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

/// How a policy came to be what it is.
#[derive(Default)]
pub struct Origin {
    /// Of every text that is in force, and of the grants.
    pub digest: String,
    /// A project's file that does not load, and whose remembered version stands in for it.
    pub broken: Option<Broken>,
}

/// Every `hardrail.toml` in or above one of `starts` applies, so a nearer one can only add to a farther one.
pub fn load(world: &dyn World, homes: &Homes, places: &Places, starts: &[&str]) -> anyhow::Result<(Policy, Origin)> {
    let (mut policy, mut broken, mut texts) = (Policy::default(), None, String::new());
    for (scope, path) in
        [(Scope::Managed, MANAGED_FILE.into()), (Scope::User, path::join(&homes.config, "policy.toml"))]
    {
        if let Some((text, file)) = read(&path)? {
            texts += &text;
            policy.files.push(Scoped { scope, path, folder: places.project.clone(), grants: file.granted(), file });
        }
    }
    let stores = Stores::open(world, &homes.state, starts)?;
    for folder in folders(starts) {
        let (path, trust) = (path::join(folder, PROJECT_FILE), stores.trust(folder));
        let mut add = |path: String, text: &str, file: PolicyFile, grants: bool| {
            let grants = trust.filter(|_| grants).map(|trust| trust.granted(&file)).unwrap_or_default();
            texts += text;
            texts.extend(trust.iter().flat_map(|trust| &trust.grants).map(String::as_str));
            policy.files.push(Scoped { scope: Scope::Project, path, folder: folder.into(), file, grants });
        };
        let versions = trust.map_or(&[][..], |trust| &trust.versions);
        let present = match read(&path) {
            Ok(present) => present.map(|(text, file)| (add(path.clone(), &text, file, true), text).1),
            Err(error) if versions.is_empty() => return Err(error.into()),
            Err(error) => broken.replace(error).and(None),
        };
        for version in versions.iter().filter(|&version| Some(version) != present.as_ref()) {
            let file = PolicyFile::parse(version)
                .with_context(|| format!("the remembered {path} is broken; run `hardrail trust`"))?;
            add(format!("{path} as it was, until a person runs `hardrail trust`"), version, file, false);
        }
    }
    let mut digest = hardrail_journal::digest(&[texts.as_bytes()]);
    digest.truncate(16);
    Ok((policy, Origin { digest, broken }))
}

/// The folders in which a project's policy may be, nearest first.
pub fn folders<'s>(starts: &[&'s str]) -> Vec<&'s str> {
    let mut folders = Vec::new();
    for folder in starts.iter().flat_map(|start| path::ancestors(start)) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

pub fn read(path: &str) -> Result<Option<(String, PolicyFile)>, Broken> {
    // A link that leads nowhere is a policy that cannot be read, not one that is absent.
    if fs::symlink_metadata(path)
        .is_err_and(|error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    {
        return Ok(None);
    }
    let text = fs::read_to_string(path).map_err(|cause| Broken::Unreadable { path: path.into(), cause })?;
    match PolicyFile::parse(&text) {
        Ok(file) => Ok(Some((text, file))),
        Err(error) => Err(Broken::Invalid { path: path.into(), text, error }),
    }
}
