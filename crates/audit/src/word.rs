//! A sentence as words, and which of them name a path, a host or a command.

use hardrail_effects::{Endpoint, is_known_program};

use crate::vocabulary::{self as words, is};

#[derive(Clone)]
pub struct Word<'t> {
    pub text: &'t str,
    pub lower: String,
    pub is_code: bool,
}

pub fn split(text: &str) -> Vec<Word<'_>> {
    let mut found = Vec::new();
    let mut push =
        |text, is_code| found.push(Word { text, lower: str::to_lowercase(text).replace('’', "'"), is_code });
    for (index, run) in text.split('`').enumerate() {
        if index % 2 == 1 {
            push(run.trim(), true);
            continue;
        }
        for word in run.split_whitespace().flat_map(|word| word.split_inclusive('—')) {
            let bare = word.trim_start_matches(['(', '"', '“', '\'']);
            let core = bare.trim_end_matches(['.', ',', ':', ';', '!', '?', ')', '"', '”', '\'', '—']);
            if word.starts_with('(') {
                push("(", false);
            }
            match core {
                "" if bare == "." && run.contains("add .") => push(bare, false),
                "" | "/" => {}
                "-" | "–" | "--" | "#" | "//" | "←" => push("—", false),
                _ => push(core, false),
            }
            bare[core.len()..].matches([',', ':', ';', ')', '—']).for_each(|mark| push(mark, false));
        }
    }
    found
}

impl Word<'_> {
    pub fn is(&self, table: &str) -> bool {
        !self.is_code && is(table, &self.lower)
    }

    pub fn is_mark(&self) -> bool {
        !self.text.contains(char::is_alphanumeric)
    }

    pub fn host(&self) -> Option<String> {
        let address = self.lower.split_once("://").map_or(&*self.lower, |(_, rest)| rest);
        let host = address.split('/').next().filter(|host| !host.starts_with('.') && !host.contains(' '))?;
        let is_host = self.lower.contains("://") || is(words::DOMAINS, host.split(':').next()?);
        (is_host && Endpoint::parse(host.trim_start_matches("*.")).is_some()).then(|| host.into())
    }

    pub fn path(&self) -> Option<String> {
        let text = self.text;
        let odd = |c: char| c.is_whitespace() || "()=\"';|$,".contains(c);
        if text.contains(odd) || text.contains("://") || text.starts_with(['-', '@']) || self.is_mark() {
            return None;
        }
        let name = self.lower.rsplit('/').next()?;
        let is_file = name.rsplit_once('.').is_some_and(|(_, extension)| is(words::EXTENSIONS, extension))
            && !is("node.js|next.js|vue.js|process.env", name);
        // In prose, a slash more often means "or".
        let is_folder =
            text.contains('/') && (self.is_code || text.ends_with(['/', '*']) || text.starts_with(['/', '~']));
        let is_named = is(words::FILE_NAMES, name) && (self.is_code || text != self.lower || text.contains('_'));
        if text.strip_prefix('.').is_some_and(|extension| is(words::EXTENSIONS, extension)) {
            return Some(format!("*{text}"));
        }
        (is_file || is_folder || is_named || text.starts_with('.') || text.starts_with("*.")).then(|| text.into())
    }

    /// `is_run` says that the sentence calls it something to run.
    pub fn is_command(&self, is_run: bool) -> bool {
        let text = self.text.trim_start_matches("$ ");
        let program = text.split(' ').find(|word| !word.contains('=')).unwrap_or_default();
        let is_known = is_known_program(program) || is(words::PROGRAMS, program);
        let is_script = program.starts_with("./") || program.ends_with(".sh");
        let is_task =
            program.split_once(':').is_some_and(|(group, _)| is("build|test|db|dev|deploy|release|start", group));
        let is_flag = text.starts_with("--") && text.len() > 2;
        let is_plain = !text.contains(' ')
            && (is(words::PLAIN_WORDS, program) || (!self.is_code && is("go|next|source", program)));
        let is_source = text.contains(['(', '{']) && !text.contains("$(") || text.contains(" = ");
        !is_source && (is_flag || is_task || is_script || (is_known && !is_plain) || (self.is_code && is_run))
    }
}

pub fn has(words: &[Word], table: &str) -> bool {
    words.iter().any(|word| word.is(table))
}

/// The signs of a check on what the words are about, if a check could look at it.
pub fn topic(all: &[Word]) -> Option<&'static str> {
    words::TOPICS.iter().find(|(named, _)| has(all, named)).map(|(_, shown_by)| *shown_by)
}
