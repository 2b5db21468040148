//! Absolute paths as text.

use crate::{HOLE, Node, World};

pub fn name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    &path[path.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)..]
}

pub fn parent(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once('/')?;
    (!name.is_empty()).then_some(if folder.is_empty() { "/" } else { folder })
}

/// `path`, then each folder above it.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// A path that starts with a hole may be absolute, so it stays as it is.
pub fn join(folder: &str, path: &str) -> String {
    if path.starts_with(['/', HOLE]) { path.into() } else { [folder.trim_end_matches('/'), "/", path].concat() }
}

/// `path` relative to `folder`, if it is that folder (then empty) or inside it.
pub fn below<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn within(folder: &str, path: &str) -> bool {
    below(folder, path).is_some()
}

/// Folds `.` and `..` without looking at the disk.
pub fn normal(path: &str) -> String {
    resolve_with(&|_| None, path, false)
}

/// The path that the kernel would reach.
pub fn real(world: &dyn World, path: &str) -> String {
    resolve_with(&|path| world.node(path), path, true)
}

/// Follows links as the kernel does; the last name only if `follow`. What does not exist is taken as written.
pub(crate) fn resolve_with(node: &dyn Fn(&str) -> Option<Node>, path: &str, follow: bool) -> String {
    const MAX_LINKS: u32 = 40;
    const MAX_PATH: usize = 4096;
    if path.starts_with(HOLE) {
        return path.into();
    }
    let (mut reached, mut pending, mut at, mut links) = (String::with_capacity(path.len()), path.to_owned(), 0, 0);
    while at < pending.len() {
        let part = pending[at..].split('/').next().unwrap_or_default();
        at += part.len() + 1;
        let folder = reached.len();
        match part {
            "" | "." => continue,
            ".." => {
                let last = reached.rfind('/').unwrap_or(0);
                if !reached[last..].contains(HOLE) {
                    reached.truncate(last);
                }
                continue;
            }
            _ => reached.extend(["/", part]),
        }
        // These links mean something else in the process that follows them.
        let per_process =
            ["/dev/std", "/dev/fd", "/proc/self", "/proc/thread-self"].iter().any(|it| reached.starts_with(it));
        if reached == "/proc/self/root" {
            reached.clear();
        } else if (follow || at <= pending.len())
            && links < MAX_LINKS
            && reached.len() < MAX_PATH
            && !per_process
            && let Some(Node::Link(to)) = node(&reached)
        {
            links += 1;
            reached.truncate(if to.starts_with('/') { 0 } else { folder });
            pending = format!("{to}/{}", pending.get(at..).unwrap_or_default());
            at = 0;
            if pending.starts_with(HOLE) {
                return pending;
            }
        }
    }
    if reached.is_empty() { "/".into() } else { reached }
}
