//! The trust store: a file for each repository, which its worktrees share, and one for all other folders.

use std::collections::BTreeMap;

use anyhow::Result;
use hardrail_effects::{Repository, World, path};
use hardrail_policy::Trust;
use serde::{Deserialize, Serialize};

use crate::state;

/// Those that may know a folder, nearest first.
pub struct Stores(Vec<Store>);

struct Store {
    file: String,
    root: String,
    content: Content,
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    /// Only for people who look into the file.
    project: String,
    /// By the policy's folder, from the root.
    policies: BTreeMap<String, Trust>,
}

impl Stores {
    pub fn open(world: &dyn World, state: &str, starts: &[&str]) -> Result<Self> {
        let mut stores: Vec<Store> = Vec::new();
        let outer = |inner: &Repository| Repository::holding(world, path::parent(&inner.root)?);
        let repositories =
            starts.iter().flat_map(|start| std::iter::successors(Repository::holding(world, start), outer));
        for (root, is_repository) in repositories.map(|it| (it.root, true)).chain([("/".into(), false)]) {
            if is_repository && stores.iter().any(|store| store.root == root) {
                continue;
            }
            let project = Repository::holding(world, &root).filter(|_| is_repository).map(|it| it.common_folder());
            let name = project.as_ref().map_or("folders".into(), |it| hardrail_journal::digest(&[it.as_bytes()]));
            let file = [state, "/trust/", &name, ".json"].concat();
            let content =
                state::read(&file)?.unwrap_or(Content { project: project.unwrap_or_default(), ..Content::default() });
            stores.push(Store { file, root, content });
        }
        Ok(Stores(stores))
    }

    pub fn trust(&self, folder: &str) -> Option<&Trust> {
        self.0.iter().find_map(|store| store.content.policies.get(path::below(&store.root, folder)?))
    }

    /// Stores `trust` for the policy in `folder`. The caller has held the state's lock since `open`.
    pub fn set(&mut self, folder: &str, trust: Trust) -> Result<()> {
        let nearest = self.0.iter_mut().find_map(|store| Some((path::below(&store.root, folder)?, store)));
        let Some((relative, store)) = nearest else { return Ok(()) };
        if store.content.policies.get(relative) == Some(&trust) {
            return Ok(());
        }
        store.content.policies.insert(relative.into(), trust);
        state::write(&store.file, &store.content)
    }
}
