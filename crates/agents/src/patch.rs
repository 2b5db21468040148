//! The patch format of Codex, which Copilot CLI and OpenCode use too.

use hardrail_effects::{Hazard, Step};

/// What a patch does. Its readers take padded headers and a heredoc around it, so every line that could be a header
/// is taken for one.
pub fn steps(patch: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    // Where the lines go: a move stands between a header and its lines.
    let mut open = None;
    for line in patch.lines() {
        let header = line.trim().strip_prefix("***").and_then(|header| header.split_once(':'));
        match (header.map(|(verb, path)| (verb.trim(), path.trim().to_owned())), open.map(|at| &mut steps[at])) {
            (Some(("Add File", path)), _) => {
                open = Some(steps.len());
                steps.push(Step::Write { path, content: String::new() });
            }
            (Some(("Update File", path)), _) => {
                open = Some(steps.len());
                steps.push(Step::Edit { path, old: String::new(), new: String::new() });
            }
            (Some(("Delete File", path)), _) => steps.push(Step::Delete(path)),
            (Some(("Move to", to)), Some(Step::Edit { path, .. })) => {
                let from = std::mem::replace(path, to.clone());
                steps.push(Step::Move { from, to });
            }
            (_, Some(Step::Write { content: new, .. } | Step::Edit { new, .. })) if line.starts_with('+') => {
                new.extend([&line[1..], "\n"]);
            }
            (_, Some(Step::Edit { old, .. })) if line.starts_with('-') => old.extend([&line[1..], "\n"]),
            _ => {}
        }
    }
    if steps.is_empty() {
        steps.push(Step::Hazard(Hazard::Unparsable, "a patch that names no file".into()));
    }
    steps
}
