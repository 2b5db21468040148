//! A subagent's definition, and the tools that it leaves the subagent.

use crate::findings::{self, Finding};
use crate::{Control, Rung, controls::Agent, files::Document, regex};

pub struct Subagent {
    pub document: Document,
    /// Where its front matter ends.
    body: usize,
}

impl Subagent {
    pub fn of(document: Document) -> Option<Self> {
        let is_one = document.path.contains(".claude/agents/") && document.text.starts_with("---");
        Some(Subagent { body: document.text.find("\n---").filter(|_| is_one)?, document })
    }

    /// A field goes on over its indented lines and list items.
    fn field(&self, name: &str) -> Option<String> {
        let mut lines = self.document.text[..self.body].split_once(&format!("\n{name}:"))?.1.lines();
        Some(
            lines
                .next()
                .into_iter()
                .chain(lines.take_while(|it| it.starts_with([' ', '-'])))
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    pub fn has(&self, tool: &str) -> bool {
        let lists = |name| {
            self.field(name).map(|it| it.split([',', ' ', '[', ']', '"', '\'']).any(|it| it == tool || it == "*"))
        };
        lists("tools") != Some(false) && lists("disallowedTools") != Some(true)
    }

    fn line(&self) -> usize {
        self.document.line_at(self.document.text[..self.body].find("\ntools:").map_or(0, |at| at + 1))
    }

    pub fn control(&self) -> Option<Control> {
        let (name, list) = ["tools", "disallowedTools"].into_iter().find_map(|name| Some((name, self.field(name)?)))?;
        Some(Control::new(
            Rung::PermissionRule,
            Some(Agent::Claude),
            &self.document,
            self.line(),
            &format!("{name}:{list}"),
        ))
    }

    /// It calls itself read-only, and has a tool that writes.
    pub fn finding(&self) -> Option<Finding> {
        let described = regex!(
            r"(?i)read.only($|[.,;:)]| (\w+ )?(\w+(er|or|ion|sis)|agent|subagent|review|audit|research|mode)\b)|never (modifies|edits|writes)"
        );
        let told = regex!(
            r"(?i)\byou (are|operate in|have)( an?| strictly| in)* \W{0,2}read.only|\b(never|do not|must not|don't) (modify|edit|change|write)( or \w+)?( any)? (files|code|anything)\s*[.\n*]"
        );
        let is_guarded =
            self.field("hooks").is_some() || self.field("permissionMode").is_some_and(|it| it.contains("plan"));
        let tool = ["Bash", "Write", "Edit"].into_iter().find(|tool| !is_guarded && self.has(tool))?;
        let is_read_only = self.field("description").is_some_and(|it| described.is_match(&it))
            || told.is_match(&self.document.text[self.body..]);
        let how = if self.field("tools").is_some() { "has" } else { "lists no tools, and so inherits" };
        let message = format!("This subagent is called read-only, but it {how} {tool}, which can write.");
        is_read_only.then(|| findings::SUBAGENT_CAN_WRITE.at(&self.document, self.line(), message))
    }
}
