//! What a range of commits, or the index, changes.

use std::collections::BTreeMap;

use hardrail_effects::{Repository, glob, patch, path};
use hardrail_policy::{Policy, PolicyFile, Trust, known};

use crate::GitError;
use crate::changes::{Breach, Changed, SECRET_RULE};

pub const WEAKENS_RULE: &str = "guard/weakened";

/// In lower case, and without spaces or quotes.
const LOOSENING: &str = "*disableallhooks:true*|*hooks=false*|*enabled:false*|*bypasspermissions*|*danger-full-access*|*allowunsandboxedcommands:true*|\
                         *excludedcommands*|*shell_prefix*|*additionaldirectories*|*allow:*|*decision=allow*|*disabled:*|*:allow*";

/// `revisions` are the arguments of `git diff`. A rename counts as a deletion and an addition.
pub fn changed(repository: &Repository, revisions: &[&str], paths: &[&str]) -> Result<Vec<Changed>, GitError> {
    let diff = |flags: &[&str]| {
        repository
            .git(&[&["diff", "--ignore-submodules=dirty"], flags, revisions, &["--"], paths].concat())
            .ok_or(GitError("compare the versions"))
    };
    let listing = diff(&["--name-status", "-z", "--no-renames", "--no-relative"])?;
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let entry = |pair: &[&str]| {
        (pair[1].to_owned(), Changed { path: pair[1].into(), is_deleted: pair[0] == "D", ..Changed::default() })
    };
    let mut files: BTreeMap<_, _> = fields.chunks_exact(2).map(entry).collect();
    for file in patch::files(&diff(&patch::GIT_FLAGS)?) {
        files
            .entry(file.name.clone())
            .or_insert_with(|| Changed { path: file.name.clone(), ..Changed::default() })
            .take(&file);
    }
    Ok(files.into_values().collect())
}

/// The credentials that any commit after `base` adds, even if a later one takes them out.
pub fn secrets_in_commits(repository: &Repository, base: &str, policy: &Policy) -> Result<Vec<Breach>, GitError> {
    let log = repository
        .git(&[&["log", "--format="], &patch::GIT_FLAGS[..], &["HEAD", "--not", base, "--"]].concat())
        .ok_or(GitError("list the commits"))?;
    let in_file = |file: &patch::FilePatch| {
        let mut changed = Changed { path: file.name.clone(), ..Changed::default() };
        changed.take(file);
        let is_credential =
            file.is_new && known::is_credential(&file.path("/")) && !known::is_for_tests(&file.path("/"));
        changed
            .secrets(policy)
            .into_iter()
            .chain(is_credential.then(|| Breach::new(SECRET_RULE, &file.name, "It is a credential file.")))
    };
    let advised = |breach: Breach| Breach {
        message: format!("{} A later commit does not take it out of the history.", breach.message),
        ..breach
    };
    Ok(patch::files(&log).iter().flat_map(in_file).map(advised).collect())
}

/// How the policy text `new` is looser than `old`.
pub fn loosened(file: &str, old: &str, new: &str) -> Vec<Breach> {
    let mut trust = Trust::default();
    let changes = PolicyFile::parse(new).and_then(|new| trust.accept(old).and_then(|()| trust.changes(&new)));
    match changes {
        Err(error) => vec![Breach { line: Some(error.line), ..Breach::new("policy/broken", file, error.message) }],
        Ok(changes) => {
            let removed = changes.removed.iter().map(|line| format!("It drops or narrows {line}."));
            removed
                .chain(changes.grants.iter().map(|line| format!("It grants {line}.")))
                .map(|message| Breach::new(WEAKENS_RULE, file, message))
                .collect()
        }
    }
}

/// Whether a change to agents' settings, or to what runs the check, could take something away.
pub fn weakening(changed: &Changed) -> Option<Breach> {
    let plain = |line: &String| line.to_lowercase().replace([' ', '\t', '"', '\'', ','], "");
    let (added, removed): (Vec<_>, Vec<_>) =
        (changed.added.iter().map(|(_, line)| plain(line)).collect(), changed.removed.iter().map(plain).collect());
    let kept: std::collections::BTreeSet<_> = added.iter().collect();
    let mut lost = removed.iter().filter(|line| !kept.contains(line) && line.contains(char::is_alphanumeric));
    let weakens = if glob::any(".github/workflows/*|.gitlab-ci.yml|.pre-commit-config.yaml|*CODEOWNERS", &changed.path)
    {
        lost.any(|line| line.contains("hardrail"))
    } else {
        let is_code = !glob::any("*.json|*.jsonc|*.toml|*.rules", path::name(&changed.path))
            && !added.iter().any(|line| line.contains("hardrail"));
        let loosens = |line: &String| glob::any(LOOSENING, line) && !removed.contains(line);
        changed.is_guard_file() && (changed.is_deleted || is_code || lost.next().is_some() || added.iter().any(loosens))
    };
    weakens.then(|| {
        Breach::new(
            WEAKENS_RULE,
            &changed.path,
            "It holds the guard in place, and this change takes something out or switches something off.",
        )
    })
}
