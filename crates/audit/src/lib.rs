//! Which of a repository's rules for coding agents are only advice, and which of its controls are broken.
//!
//! It reads files and starts nothing. A hook is run only through the [`Runner`] that the caller gives.

mod act;
mod adopt;
mod checks;
mod controls;
mod files;
mod findings;
mod hooks;
mod html;
mod ladder;
mod markdown;
mod probe;
mod routes;
mod sentence;
mod subagent;
mod vocabulary;
mod word;

use std::path::Path;

use serde::Serialize;

pub use adopt::Adoption;
pub use findings::{CHECKS, Check, Finding, Severity};
pub use ladder::{Control, Holds, Rule, Rung, Standing};
pub use probe::{Ran, Runner};
pub use sentence::Kind;

use controls::Controls;
use files::Tree;

/// What to audit. Paths are absolute and free of links.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub root: &'s Path,
    pub home: &'s Path,
    /// Claude Code's folder, if the user's own files are to be read too.
    pub user: Option<&'s Path>,
    /// Hardrail's hook is in the user's own settings.
    pub wired: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub rules: Vec<Rule>,
    pub controls: Vec<Control>,
    pub findings: Vec<Finding>,
    /// What could not be seen.
    pub notes: Vec<String>,
}

/// The files of a site, read once.
pub struct Audit<'s> {
    site: Site<'s>,
    controls: Controls,
    rules: Vec<Rule>,
    findings: Vec<Finding>,
}

impl<'s> Audit<'s> {
    pub fn read(site: Site<'s>) -> Self {
        let mut tree = Tree::walk(site);
        let (mut rules, mut subagents) = (Vec::new(), Vec::new());
        for (document, origin) in tree.instructions() {
            rules.extend(ladder::rules_of(&document, origin));
            subagents.extend(subagent::Subagent::of(document));
        }
        let controls = Controls { subagents, ..Controls::read(&mut tree) };
        Audit { site, controls, rules, findings: tree.findings }
    }

    /// The repository's files that its hooks run.
    pub fn scripts(&self) -> impl Iterator<Item = &str> {
        self.controls.hooks.iter().filter_map(|hook| Some(hook.script.as_ref()?.path.as_str()))
    }

    /// With a `runner`, hooks are tried and not only read. `unsure` keeps the findings that may be false.
    pub fn report(self, runner: Option<&dyn Runner>, unsure: bool) -> Report {
        let Audit { site, controls, mut rules, mut findings } = self;
        let mut notes = ladder::place(&mut rules, &controls, site, runner);
        findings.extend(checks::all(&controls, site));
        for hook in &controls.hooks {
            findings.extend(hook.findings(&controls.hooks));
            if let Some(runner) = runner.filter(|_| hook.is_probed()) {
                probe::ugly_inputs(hook, runner, &mut findings, &mut notes);
            }
        }
        findings.retain(|finding| finding.sure || unsure);
        findings.sort_by(|a, b| (b.severity, a.id, &a.path, a.line).cmp(&(a.severity, b.id, &b.path, b.line)));
        findings.dedup();
        Report { rules, controls: controls.listed(), findings, notes }
    }

    /// The rules to append to `policy`, the text of the project's policy file.
    pub fn adopt(&self, policy: &str) -> Result<Adoption, hardrail_policy::PolicyError> {
        adopt::adopt(policy, &self.rules, &self.controls, self.site)
    }
}

impl Report {
    /// The rules that something could refuse.
    pub fn enforceable(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.kind.is_refusable())
    }

    pub fn is_clean(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity == Severity::Low)
            && self.enforceable().all(|rule| rule.standing.holds != Holds::Rate)
    }
}

/// Someone else's text, cut short and with credentials masked.
fn excerpt(text: &str) -> String {
    let masked = hardrail_secrets::mask(&text[..text.floor_char_boundary(4000)]);
    masked[..masked.floor_char_boundary(600)].into()
}

/// A regular expression that is compiled on its first use.
macro_rules! regex {
    ($pattern:expr) => {{
        #[allow(clippy::unwrap_used, reason = "the pattern is a constant")]
        static REGEX: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).unwrap());
        &*REGEX
    }};
}
use regex;

/// Shows an enum by its name in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(Kind, Rung, Holds, Severity);
