//! The parts of a policy that an agent's own rules may be able to hold.
//!
//! A native rule is never broader than its source, so whatever an exception narrows is left to the hook.

use std::fmt;

use hardrail_effects::{CommandPattern, Endpoint, glob, path};
pub use hardrail_permissions::Answer;
use hardrail_policy::{Anchor, Grants, PathPattern, Rule, Scoped, Subjects};

use crate::Gap;

/// One pattern of one rule.
#[derive(Clone)]
pub struct Line<'p> {
    pub rule: &'p str,
    pub answer: Answer,
    pub subject: Subject<'p>,
    pub text: &'p str,
    pub reason: Option<&'p str>,
}

#[derive(Clone)]
pub enum Subject<'p> {
    Run(&'p CommandPattern),
    Read(Files<'p>),
    Write(Files<'p>),
    Connect(&'p Endpoint),
    Tool,
    /// Prose for a model to weigh. It is advice.
    Judge,
    /// The policy has a `[sandbox]` table; these are the grants in force.
    Sandbox(Vec<(&'p str, &'p Grants)>),
}

#[derive(Clone, Copy)]
pub struct Files<'p> {
    pub pattern: &'p PathPattern,
    /// The policy's.
    pub folder: &'p str,
}

impl Files<'_> {
    pub fn anchor(&self) -> Anchor {
        self.pattern.parsed.anchor
    }

    /// The glob from `/`, or from `~/`.
    pub(crate) fn absolute(&self) -> String {
        let base = match self.anchor() {
            Anchor::Policy => &glob::escape(self.folder),
            Anchor::Home => "~",
            Anchor::Root => "/",
        };
        path::join(base, &self.pattern.parsed.glob)
    }
}

impl Line<'_> {
    /// What the model is told, on one line.
    pub(crate) fn explanation(&self) -> String {
        let text = format!("Hardrail's rule {}. {}", self.rule, self.reason.unwrap_or_default());
        text.trim_end().replace(char::is_control, " ")
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let subject = match self.subject {
            Subject::Run(_) => "run",
            Subject::Read(_) => "read",
            Subject::Write(_) => "write",
            Subject::Connect(_) => "connect",
            Subject::Tool => "tool",
            Subject::Judge => return f.write_str("judge, which is advice"),
            Subject::Sandbox(_) => return f.write_str("its own sandbox"),
        };
        write!(f, "{}.{subject} {:?}", self.answer, self.text)
    }
}

/// A command pattern as a prefix of words.
pub(crate) struct Prefix<'p> {
    pub words: Vec<&'p str>,
    /// The last word goes on: `prod*`, or if it is empty, any further word.
    pub open: bool,
}

impl<'p> Prefix<'p> {
    /// An agent's wildcard spans words, so only one at the very end means the same there.
    pub fn of(pattern: &'p CommandPattern) -> Result<Self, &'static str> {
        let mut words: Vec<_> = pattern.argv().iter().map(String::as_str).collect();
        let open = words.last_mut().and_then(|last| last.strip_suffix('*').map(|head| *last = head)).is_some();
        if !pattern.variables().is_empty() {
            Err("it names a variable")
        } else if words.iter().any(|word| glob::is_pattern(word)) || words[0].is_empty() {
            Err("a wildcard before the end would match more there")
        } else if words.iter().any(|word| word.contains(|c: char| c.is_whitespace() || c.is_control() || c == ')')) {
            Err("it has a quoted word")
        } else {
            Ok(Prefix { words, open })
        }
    }
}

/// The restrictions of a file that might be rendered. The rest go to `gaps`.
pub fn restrictions<'p>(scoped: &'p Scoped, gaps: &mut Vec<Gap>) -> Vec<Line<'p>> {
    let mut lines = Vec::new();
    for (id, rule) in &scoped.file.rules {
        let mut gap = |why: String| gaps.push(Gap { rule: id.get_ref().clone(), why });
        if !rule.agents.is_empty() {
            gap("it is only for some subagents".into());
            continue;
        }
        let mut listed = [&rule.deny, &rule.ask].into_iter().flatten();
        if rule.only.is_some() || listed.any(|it| it.content.is_some() || it.text.is_some()) {
            gap("no agent has rules like `only`, `content` or `text`".into());
        }
        lines.extend(rule.judge.iter().map(|text| Line {
            rule: id.get_ref(),
            answer: Answer::Deny,
            subject: Subject::Judge,
            text,
            reason: None,
        }));
        for (answer, subjects) in [(Answer::Deny, &rule.deny), (Answer::Ask, &rule.ask)] {
            for (subject, text) in subjects.iter().flat_map(|subjects| patterns(subjects, &scoped.folder)) {
                let line = Line { rule: id.get_ref(), answer, subject, text, reason: rule.reason.as_deref() };
                if is_narrowed(rule, &line.subject) {
                    gap(format!("{line}: it has exceptions"))
                } else {
                    lines.push(line)
                }
            }
        }
    }
    lines
}

/// The `[allow]` lines that are in force.
pub fn allowed(scoped: &Scoped) -> impl Iterator<Item = Line<'_>> {
    let patterns = scoped.grants.allow.run.iter();
    patterns.map(|it| Line {
        rule: "[allow]",
        answer: Answer::Allow,
        subject: Subject::Run(&it.parsed),
        text: &it.text,
        reason: None,
    })
}

fn patterns<'p>(subjects: &'p Subjects, folder: &'p str) -> Vec<(Subject<'p>, &'p str)> {
    let mut all: Vec<_> =
        subjects.run.iter().flatten().map(|it| (Subject::Run(&it.parsed), it.text.as_str())).collect();
    all.extend(
        subjects.read.iter().flatten().map(|pattern| (Subject::Read(Files { pattern, folder }), pattern.text.as_str())),
    );
    all.extend(
        subjects
            .write
            .iter()
            .flatten()
            .map(|pattern| (Subject::Write(Files { pattern, folder }), pattern.text.as_str())),
    );
    all.extend(subjects.connect.iter().flatten().map(|it| (Subject::Connect(&it.parsed.0), it.text.as_str())));
    all.extend(subjects.tool.iter().flatten().map(|it| (Subject::Tool, it.text.as_str())));
    all
}

fn is_narrowed(rule: &Rule, subject: &Subject) -> bool {
    rule.except.as_ref().is_some_and(|except| match subject {
        Subject::Run(_) => except.run.is_some() || except.by.is_some(),
        // An agent's sandbox applies its file rules to every program.
        Subject::Read(_) | Subject::Write(_) => except.read.is_some() || except.write.is_some() || except.by.is_some(),
        Subject::Connect(_) => except.connect.is_some() || except.by.is_some(),
        Subject::Tool | Subject::Judge | Subject::Sandbox(_) => except.tool.is_some(),
    })
}

/// For an agent that has no rules of its own which Hardrail can use.
pub(crate) fn none(lines: &[Line], plan: &mut crate::Plan, why: &str) {
    plan.gaps.extend(lines.iter().map(|line| Gap { rule: line.rule.into(), why: why.into() }));
}
