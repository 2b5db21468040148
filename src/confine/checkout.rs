//! Git may change protected files as it moves between commits, since refusing would leave a checkout half done.
//!
//! Anyone can make a commit, so what git wrote is then checked against the history from before the run.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    os::unix::fs::PermissionsExt,
};

use hardrail_effects::{CommandPattern, Invocation, Match, Repository, World, path};
use hardrail_sandbox::Launch;

use crate::machine::Machine;

pub const MOVES: &str =
    "clone|switch|checkout|restore|reset|stash|worktree|merge|rebase|pull|cherry-pick|revert|bisect|sparse-checkout";
/// These make new content out of old.
const MERGES: &str = "stash|merge|rebase|pull|cherry-pick|revert";

/// A larger file is not kept to be put back. Git has it.
const LARGEST_KEPT: u64 = 8 << 20;
const PATHS_PER_COMMAND: usize = 500;

/// Is it git, with one of these subcommands?
pub fn is_git(launch: &Launch, subcommands: &str) -> bool {
    let argv: Vec<String> = launch.argv.iter().map(|word| word.to_string_lossy().into()).collect();
    argv.first().is_some_and(|program| path::name(program) == "git") && {
        let invocation = Invocation::of(&argv, None, &Machine::default());
        let mut patterns =
            subcommands.split('|').filter_map(|name| format!("git {name}").parse::<CommandPattern>().ok());
        patterns.any(|pattern| pattern.matches(&invocation) == Match::Yes)
    }
}

/// Is the file's content in the repository already, so that reading it reveals nothing?
pub fn is_stored(world: &dyn World, root: &str, file: &str) -> bool {
    let id = world.git(root, &["hash-object", "--no-filters", "--", file]);
    id.is_some_and(|id| world.git(root, &["cat-file", "-e", id.trim()]).is_some())
}

struct Before {
    content: Option<(Vec<u8>, u32)>,
    merges: bool,
}

#[derive(Default)]
pub struct Checkouts {
    /// The commits that refs named before anything inside changed one.
    tips: Option<Vec<String>>,
    /// The files that git has been let at, and that have not been checked.
    pending: BTreeMap<String, Before>,
    /// The process that is at them.
    process: Option<u32>,
    /// Digests of what each has held, which covers what its own tool has generated.
    seen: HashMap<String, HashSet<String>>,
    /// The files that git has filled from its own store.
    filled: HashSet<String>,
}

impl Checkouts {
    pub fn note_tips(&mut self, project: &str) {
        self.tips.get_or_insert_with(|| {
            tips(project, &["--all", "HEAD"]).or_else(|| tips(project, &["--all"])).unwrap_or_default()
        });
    }

    pub fn admit(&mut self, file: &str, launch: &Launch, is_new: bool) {
        self.process = Some(launch.process);
        self.filled.extend(is_new.then(|| file.into()));
        if !self.pending.contains_key(file) {
            let content = content(file);
            self.seen.entry(file.into()).or_default().extend(content.iter().map(|(bytes, _)| digest(bytes)));
            self.pending
                .insert(file.into(), Before { content, merges: launch.lineage().take(2).any(|it| is_git(it, MERGES)) });
        }
    }

    pub fn has_filled(&self, file: &str) -> bool {
        self.filled.contains(file)
    }

    /// Git ends a checkout by moving a lock file into place.
    pub fn is_due(&self, removed: Option<&str>) -> bool {
        self.process.is_some_and(|process| {
            removed.is_some_and(|file| file.ends_with(".lock") && file.contains("/.git/"))
                || fs::exists(format!("/proc/{process}")).is_ok_and(|alive| !alive)
        })
    }

    /// Puts back each file that now holds what it never held before, and names one.
    pub fn settle(&mut self) -> Option<String> {
        self.process = None;
        let (pending, machine) = (std::mem::take(&mut self.pending), Machine::default());
        let mut by_root: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for file in pending.keys() {
            let is_seen =
                |(bytes, _): (Vec<u8>, u32)| self.seen.get(file).is_some_and(|seen| seen.contains(&digest(&bytes)));
            if !content(file).is_some_and(is_seen) {
                by_root
                    .entry(Repository::holding(&machine, file).map(|it| it.root).unwrap_or_default())
                    .or_default()
                    .push(file);
            }
        }
        let batches =
            by_root.iter().flat_map(|(root, files)| files.chunks(PATHS_PER_COMMAND).map(move |files| (root, files)));
        let forged: Vec<&str> =
            batches.flat_map(|(root, files)| self.forged(&machine, root, files, &pending)).collect();
        for file in &forged {
            self.filled.remove(*file);
            // Nothing inside runs a step meanwhile, but git may have put a link on the way.
            if path::parent(file).is_some_and(|folder| path::real(&Machine::default(), folder) == folder) {
                _ = fs::remove_file(file);
                let kept = pending.get(*file).and_then(|before| before.content.as_ref());
                _ = kept.map(|(bytes, mode)| {
                    fs::create_dir_all(path::parent(file).unwrap_or("/"))?;
                    fs::write(file, bytes).and_then(|()| fs::set_permissions(file, fs::Permissions::from_mode(*mode)))
                });
            }
        }
        forged.first().map(|file| (*file).to_owned())
    }

    fn forged<'f>(
        &self,
        machine: &Machine,
        root: &str,
        files: &[&'f str],
        pending: &BTreeMap<String, Before>,
    ) -> Vec<&'f str> {
        // What a remote has sent since is as good as what was here.
        let remotes = tips(root, &["--remotes"]).unwrap_or_default();
        let trusted: Vec<&str> = self.tips.iter().flatten().chain(&remotes).map(String::as_str).collect();
        let known = if trusted.is_empty() { HashSet::new() } else { versions(machine, root, &trusted, files) };
        let since = versions(machine, root, &[&["--all", "--not"], &trusted[..]].concat(), files);
        let regular: Vec<&str> =
            files.iter().copied().filter(|file| fs::symlink_metadata(file).is_ok_and(|it| it.is_file())).collect();
        let ids = machine.git(root, &[&["hash-object", "--"], &regular[..]].concat()).unwrap_or_default();
        let ids: HashMap<&str, &str> = regular.into_iter().zip(ids.lines()).collect();
        let is_forged = |file: &&str| {
            let was = |id: &str| known.contains(&((*file).to_owned(), id.to_owned()));
            let has_history = known.iter().any(|(path, _)| path == file);
            let has_forged_input = || since.iter().any(|(path, id)| path == file && !was(id));
            let is_filtered =
                || machine.git(root, &["check-attr", "filter", "--", file]).is_some_and(|it| it.ends_with(": lfs\n"));
            match (ids.get(file), pending.get(*file)) {
                (Some(id), _) if was(id) => false,
                (Some(_), Some(before)) => !(before.merges || is_filtered()) || !has_history || has_forged_input(),
                // It is gone, or is a link or a folder.
                _ => match fs::read_link(file) {
                    Ok(target) => !known.iter().any(|(path, id)| {
                        path == file && machine.git(root, &["cat-file", "blob", id]).as_deref() == target.to_str()
                    }),
                    Err(_) => !has_history && pending.get(*file).is_some_and(|before| before.content.is_some()),
                },
            }
        };
        files.iter().copied().filter(is_forged).collect()
    }
}

fn digest(bytes: &[u8]) -> String {
    hardrail_journal::digest(&[bytes])
}

fn content(file: &str) -> Option<(Vec<u8>, u32)> {
    let found = fs::symlink_metadata(file).ok().filter(|it| it.is_file() && it.len() <= LARGEST_KEPT)?;
    Some((fs::read(file).ok()?, found.permissions().mode()))
}

fn tips(root: &str, which: &[&str]) -> Option<Vec<String>> {
    let listing = Machine::default().git(root, &[&["rev-list", "--no-walk"], which].concat())?;
    Some(listing.lines().map(str::to_owned).collect())
}

/// Each file with each blob that one of the commits gave it.
fn versions(machine: &Machine, root: &str, commits: &[&str], files: &[&str]) -> HashSet<(String, String)> {
    let options = [
        "--literal-pathspecs",
        "log",
        "--ignore-missing",
        "--format=",
        "--raw",
        "-z",
        "--no-abbrev",
        "--no-renames",
        "--root",
        "-m",
        "--full-history",
    ];
    let listing = machine.git(root, &[&options[..], commits, &["--"], files].concat()).unwrap_or_default();
    let fields: Vec<&str> = listing.split('\0').collect();
    let versions = fields.windows(2).filter_map(|pair| {
        let id = pair[0].trim_start().strip_prefix(':')?.split(' ').nth(3)?;
        id.bytes().any(|digit| digit != b'0').then(|| (path::join(root, pair[1]), id.to_owned()))
    });
    versions.collect()
}
