//! The scopes, added up.

use hardrail_effects::glob;
use serde::{Deserialize, Serialize};

use crate::builtin::Builtin;
use crate::{Grants, PolicyFile, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Managed,
    User,
    Project,
}

/// A policy file in force.
#[derive(Clone, Debug)]
pub struct Scoped {
    pub scope: Scope,
    pub path: String,
    /// What its relative patterns start from.
    pub folder: String,
    pub file: PolicyFile,
    /// Those of its grants that a person has accepted.
    pub grants: Grants,
}

/// Restrictions from every file apply at once.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub files: Vec<Scoped>,
}

impl Policy {
    /// The files whose grants count.
    pub fn granting(&self) -> impl Iterator<Item = &Scoped> {
        let forbidden = self.files.iter().any(|it| it.scope == Scope::Managed && it.file.grants == Some(false));
        self.files.iter().filter(move |it| it.scope == Scope::Managed || !forbidden)
    }

    /// A rule that one file raises stays raised, whichever other file switches it off.
    pub fn verdict_of(&self, rule: &Builtin) -> Verdict {
        let raised =
            self.files.iter().flat_map(|it| &it.file.builtin.deny).any(|ids| glob::matches(&ids.text, rule.id));
        let off = self.granting().flat_map(|it| &it.grants.off).any(|ids| glob::matches(&ids.text, rule.id));
        match (raised, off && rule.can_be_off()) {
            (true, _) => Verdict::Deny,
            (false, true) => Verdict::Pass,
            (false, false) => rule.verdict,
        }
    }
}
