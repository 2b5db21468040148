//! What a person has accepted of a project's policy, and how the file differs from that now.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::{Grants, PolicyError, PolicyFile, Rule};

/// All that is remembered of one policy file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    /// The versions whose restrictions stay in force, oldest first. Each has one that the later ones lack.
    pub versions: Vec<String>,
    /// Every grant that was ever accepted, so that a change of branch does not ask again.
    pub grants: BTreeSet<String>,
}

/// What would change if a person trusted the file. Each entry reads like a line of a policy.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Changes {
    pub grants: Vec<String>,
    pub removed: Vec<String>,
    /// These apply already.
    pub added: Vec<String>,
}

impl Changes {
    pub fn need_consent(&self) -> bool {
        !(self.grants.is_empty() && self.removed.is_empty())
    }
}

impl Trust {
    /// Those of `file`'s grants that were accepted.
    pub fn granted(&self, file: &PolicyFile) -> Grants {
        let mut grants = file.granted();
        grants.retain(&mut |line| self.grants.contains(&line));
        grants
    }

    pub fn changes(&self, file: &PolicyFile) -> Result<Changes, PolicyError> {
        let mut before = BTreeSet::new();
        for version in &self.versions {
            before.extend(restrictions(&PolicyFile::parse(version)?));
        }
        let now = restrictions(file);
        Ok(Changes {
            grants: grants(file).into_iter().filter(|line| !self.grants.contains(line)).collect(),
            removed: before.difference(&now).cloned().collect(),
            added: now.difference(&before).cloned().collect(),
        })
    }

    /// Adds the restrictions of `text`, and loosens nothing.
    pub fn remember(&mut self, text: &str) -> Result<(), PolicyError> {
        let mut later = restrictions(&PolicyFile::parse(text)?);
        let mut versions = vec![text.to_owned()];
        for version in self.versions.iter().rev() {
            let known = later.len();
            later.extend(restrictions(&PolicyFile::parse(version)?));
            if later.len() > known {
                versions.insert(0, version.clone());
            }
        }
        self.versions = versions;
        Ok(())
    }

    /// Accepts `text` as it is.
    pub fn accept(&mut self, text: &str) -> Result<(), PolicyError> {
        self.grants.extend(grants(&PolicyFile::parse(text)?));
        self.versions = vec![text.to_owned()];
        Ok(())
    }
}

/// One line of TOML, whatever `value` holds.
fn inline(value: &impl Serialize) -> String {
    Value::try_from(value).map_or_else(|error| error.to_string(), |value| value.to_string().replace('\n', "\\n"))
}

fn grants(file: &PolicyFile) -> Vec<String> {
    let mut lines = Vec::new();
    file.granted().retain(&mut |line| {
        lines.push(line);
        true
    });
    lines
}

impl Grants {
    /// Keeps the grants whose line `keep` likes.
    fn retain(&mut self, keep: &mut dyn FnMut(String) -> bool) {
        fn list<T: Serialize>(key: &str, list: &mut Vec<T>, keep: &mut dyn FnMut(String) -> bool) {
            list.retain(|it| keep(format!("{key} {}", inline(it))));
        }
        fn tables<T: Serialize>(key: &str, tables: &mut BTreeMap<String, T>, keep: &mut dyn FnMut(String) -> bool) {
            tables.retain(|name, it| keep(format!("[{key}.{name}] {}", inline(it))));
        }
        // No `..`: a new kind of grant must not get past this unseen.
        let Grants { off, also, sandbox, allow, credentials, checks, transforms } = self;
        let (crate::file::Sandbox { write, read, connect, env }, crate::file::Allow { run }) = (sandbox, allow);
        list("[builtin] off", off, keep);
        list("[project] also", also, keep);
        list("[sandbox] write", write, keep);
        list("[sandbox] read", read, keep);
        list("[sandbox] connect", connect, keep);
        list("[sandbox] env", env, keep);
        list("[allow] run", run, keep);
        tables("credentials", credentials, keep);
        tables("checks", checks, keep);
        tables("transforms", transforms, keep);
    }
}

/// A line for each thing that `file` forbids. It names all that narrows it, so a wider exception is a removal.
fn restrictions(file: &PolicyFile) -> BTreeSet<String> {
    let mut lines: BTreeSet<_> =
        file.builtin.deny.iter().map(|ids| format!("[builtin] deny {}", inline(ids))).collect();
    lines.extend(file.journal.required.then(|| "[journal] required".into()));
    lines.extend(file.has_sandbox().then(|| "[sandbox]".into()));
    lines.extend((file.workflow != Default::default()).then(|| format!("[workflow] {}", inline(&file.workflow))));
    for (id, Rule { deny, ask, only, except, agents, paths, judge, .. }) in &file.rules {
        let narrowing = [
            except.as_ref().map(|except| format!(", except {}", inline(except))),
            (!agents.is_empty()).then(|| format!(", agents {}", inline(agents))),
            (!paths.is_empty()).then(|| format!(", in {}", inline(paths))),
        ];
        let narrowing: String = narrowing.into_iter().flatten().collect();
        let mut add = |what: String| lines.insert(format!("[rules.{}] {what}{narrowing}", id.get_ref()));
        for (verb, subjects) in [("deny", deny), ("ask", ask), ("only", only)] {
            let Ok(Value::Table(subjects)) = Value::try_from(subjects) else { continue };
            for (subject, patterns) in &subjects {
                // What `only` lists is allowed, so its list counts as a whole.
                let each = patterns
                    .as_array()
                    .filter(|_| verb != "only")
                    .map_or(std::slice::from_ref(patterns), Vec::as_slice);
                for pattern in each {
                    add(format!("{verb}.{subject} {}", inline(pattern)));
                }
            }
        }
        if let Some(prose) = judge {
            add(format!("judge {}", inline(prose)));
        }
    }
    lines
}
