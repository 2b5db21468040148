//! Unified diffs.

use crate::path;

/// What a diff does to one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FilePatch<'p> {
    /// As the diff spells it, with any `b/`.
    pub name: String,
    pub is_new: bool,
    pub is_deleted: bool,
    /// Each with its number in the new file.
    pub added: Vec<(usize, &'p str)>,
    pub removed: Vec<&'p str>,
}

impl FilePatch<'_> {
    pub fn added_text(&self) -> String {
        self.added.iter().flat_map(|(_, line)| [line, "\n"]).collect()
    }

    pub fn path(&self, folder: &str) -> String {
        path::join(folder, &self.name)
    }
}

fn name(header: &str) -> String {
    let name = header.split('\t').next().unwrap_or(header);
    name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map_or_else(|| name.into(), hardrail_shell::unescape)
}

/// Lines are counted against each hunk's header, so that content which looks like a header stays content.
pub fn files(diff: &str) -> Vec<FilePatch<'_>> {
    let (mut files, mut old_name) = (Vec::<FilePatch>::new(), None);
    let (mut number, mut old_left, mut new_left) = (0_usize, 0_usize, 0_usize);
    for line in diff.lines() {
        let in_hunk = old_left + new_left > 0;
        if let Some(old) = line.strip_prefix("--- ").filter(|_| !in_hunk) {
            old_name = Some(name(old));
        } else if let Some((new, old)) = line.strip_prefix("+++ ").map(name).zip(old_name.take()) {
            let (is_new, is_deleted) = (old == "/dev/null", new == "/dev/null");
            files.push(FilePatch {
                name: if is_deleted { old } else { new },
                is_new,
                is_deleted,
                ..FilePatch::default()
            });
        } else if let Some(ranges) = line.strip_prefix("@@ -") {
            let mut ranges = ranges.split(' ').map(|range| {
                let (start, count) = range.split_once(',').unwrap_or((range, "1"));
                (start.parse::<u32>().unwrap_or(0) as usize, count.parse::<u32>().unwrap_or(0) as usize)
            });
            ((_, old_left), (number, new_left)) =
                (ranges.next().unwrap_or_default(), ranges.next().unwrap_or_default());
        } else if let Some(file) = files.last_mut().filter(|_| !line.starts_with('\\')) {
            file.added.extend(line.strip_prefix('+').map(|text| (number, text)));
            file.removed.extend(line.strip_prefix('-'));
            let (in_old, in_new) = (usize::from(!line.starts_with('+')), usize::from(!line.starts_with('-')));
            (number, old_left, new_left) =
                (number + in_new, old_left.saturating_sub(in_old), new_left.saturating_sub(in_new));
        }
    }
    files
}

/// The flags with which git prints only what changed, whatever its configuration and attributes say.
/// Without the first, it leaves binary files out.
pub const GIT_FLAGS: [&str; 10] = [
    "--text",
    "--patch",
    "--unified=0",
    "--no-prefix",
    "--no-color",
    "--no-renames",
    "--no-relative",
    "--no-ext-diff",
    "--no-textconv",
    "--submodule=short",
];
