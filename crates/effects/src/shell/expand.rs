//! From words to fields: tildes, substitutions, splitting and globs.

use std::ops::Range;

use hardrail_shell::{Part, Piece, Script, Word};

use super::state::{State, Status};
use crate::files::Made;
use crate::value::Taint;
use crate::walk::Walk;
use crate::{HOLE, Node, Value, glob, path};

/// A field being put together.
#[derive(Default)]
struct Field {
    value: Value,
    /// Where its text is unquoted and could be part of a glob.
    live: Vec<Range<usize>>,
    /// It exists even if it is empty.
    quoted: bool,
}

impl Field {
    fn push(&mut self, text: &str, quoted: bool) {
        if !quoted && text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'(')) {
            self.live.push(self.value.text.len()..self.value.text.len() + text.len());
        }
        self.value.text += text;
        self.quoted |= quoted;
    }

    fn pattern(&self) -> String {
        let (mut pattern, mut at) = (String::new(), 0);
        for range in &self.live {
            pattern.extend([&glob::escape(&self.value.text[at..range.start]), &self.value.text[range.clone()]]);
            at = range.end;
        }
        pattern + &glob::escape(&self.value.text[at..])
    }
}

/// The fields of one word. Unless it `splits`, there is only one.
#[derive(Default)]
pub struct Fields {
    done: Vec<Field>,
    current: Field,
    splits: bool,
}

impl Fields {
    pub(super) fn doubt(&mut self, taint: Taint, quoted: bool) {
        self.current.value.taint |= taint;
        self.current.quoted |= quoted;
    }

    fn end(&mut self) {
        let field = std::mem::take(&mut self.current);
        self.done.extend((field.quoted || !field.value.text.is_empty()).then_some(field));
    }
}

impl<'a> Walk<'a> {
    pub fn fields(&mut self, words: &[Word<'a>], state: &mut State<'a>) -> Vec<Value> {
        let mut values = Vec::with_capacity(words.len());
        for &word in words {
            match word.parts {
                [Part { piece: Piece::Text(text), quoted }]
                    if *quoted || !text.bytes().any(|byte| b"*?[({~".contains(&byte)) =>
                {
                    values.push(Value::from(*text));
                }
                parts => match self.braces(word) {
                    Some(choices) => choices.iter().for_each(|parts| self.split(parts, state, &mut values)),
                    None => self.split(parts, state, &mut values),
                },
            }
        }
        values
    }

    fn split(&mut self, parts: &[Part<'a>], state: &mut State<'a>, values: &mut Vec<Value>) {
        let mut fields = Fields { splits: true, ..Fields::default() };
        self.parts(parts, false, state, &mut fields);
        fields.end();
        self.spend(fields.done.len());
        for mut field in fields.done {
            let globs = !field.live.is_empty() && field.value.is_known() && field.value.text.len() < 4096;
            let matches = if globs { self.matches(&field.pattern(), state) } else { Vec::new() };
            if matches.is_empty() {
                field.value.taint.set(Taint::SPLITS, !field.quoted && field.value.text == "\0");
                values.push(field.value);
                continue;
            }
            let sweeps = matches!(path::name(&field.value.text), "*" | "**") && !field.value.text.ends_with('/');
            let taint = if sweeps { Taint::SWEEP } else { Taint::empty() };
            values.extend(matches.into_iter().map(|found| field.value.derive(found).tainted(taint)));
        }
    }

    /// A word where there is no splitting and no globbing.
    pub fn scalar(&mut self, word: Word<'a>, state: &mut State<'a>) -> Value {
        let mut fields = Fields::default();
        self.parts(word.parts, false, state, &mut fields);
        fields.current.value
    }

    /// A word as a glob pattern, with what was quoted escaped.
    pub fn pattern(&mut self, word: Word<'a>, state: &mut State<'a>) -> Value {
        let mut fields = Fields::default();
        self.parts(word.parts, false, state, &mut fields);
        fields.current.value.derive(fields.current.pattern())
    }

    /// `expanded` says that the parts are the result of an expansion, so even their plain text is split.
    pub fn parts(&mut self, parts: &[Part<'a>], expanded: bool, state: &mut State<'a>, fields: &mut Fields) {
        for (index, &Part { piece, quoted }) in parts.iter().enumerate() {
            let value = match piece {
                Piece::Text(text) => {
                    let text =
                        if index == 0 && !quoted { self.tilde(text, parts.len() == 1, state, fields) } else { text };
                    if expanded {
                        self.add(&text.into(), quoted, state, fields);
                    } else {
                        fields.current.push(text, quoted);
                    }
                    continue;
                }
                Piece::Parameter(parameter) => {
                    self.parameter(parameter, quoted, state, fields);
                    continue;
                }
                Piece::Command(script) => self.substitute(script, state),
                Piece::Arithmetic(expression) => {
                    self.arithmetic(*expression, state);
                    Value::stand_in()
                }
                Piece::ReadProcess(list) => {
                    let outputs = self.capture(state, |walk, state| walk.list(list, vec![state]));
                    self.pipe(Made::File(Value::join(&outputs, "\n")))
                }
                Piece::WriteProcess(list) => {
                    self.feed(list, Value::default(), state);
                    self.pipe(Made::Process(list))
                }
            };
            self.add(&value, quoted, state, fields);
        }
    }

    fn pipe(&mut self, end: Made<'a>) -> Value {
        let path = format!("/dev/fd/{}", 63 + self.made.len());
        self.made.insert(path.clone(), end);
        path.into()
    }

    /// Expands a leading `~`, also as in `of=~/disk`, and returns the rest of the text.
    fn tilde(&mut self, text: &'a str, is_whole_word: bool, state: &State<'a>, fields: &mut Fields) -> &'a str {
        let Some((before, after)) = text.split_once('~') else { return text };
        let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        let placed = before.is_empty() || before.strip_suffix('=').is_some_and(hardrail_shell::is_name);
        if !placed || (rest.is_empty() && !is_whole_word) {
            return text;
        }
        let home = || self.variable("HOME", state).unwrap_or_else(Value::unknown).text;
        let folder = match user {
            "" => home(),
            "+" => state.cwd.to_string(),
            "-" => self.variable("OLDPWD", state).unwrap_or_else(Value::unknown).text,
            "root" => "/root".into(),
            _ if hardrail_shell::is_name(user) => {
                path::join(path::parent(&home()).filter(|it| *it != "/").unwrap_or("/home"), user)
            }
            _ => return text,
        };
        fields.current.push(&[before, &folder].concat(), true);
        rest
    }

    fn substitute(&mut self, script: &'a Script<'a>, state: &mut State<'a>) -> Value {
        let mut outputs = self.capture(state, |walk, state| walk.script(script, state));
        state.status = Status::Either;
        let mut output =
            if outputs.len() == 1 { outputs.swap_remove(0) } else { Value::join(&outputs, "").derive(HOLE) };
        output.text.truncate(output.text.trim_end_matches('\n').len());
        output
    }

    /// Adds the result of an expansion, split at `$IFS` unless it is quoted.
    pub fn add(&mut self, value: &Value, quoted: bool, state: &State<'a>, fields: &mut Fields) {
        if !self.spend(1 + value.weight()) {
            return fields.current.push("\0", quoted);
        } else if quoted || !fields.splits {
            let start = fields.current.value.text.len();
            fields.current.value.push(value);
            fields
                .current
                .live
                .extend((!quoted && glob::is_pattern(&value.text)).then_some(start..start + value.text.len()));
            fields.current.quoted |= quoted;
            return;
        }
        let separators = state.variables.get("IFS").and_then(|ifs| ifs.items.first()?.exact()).unwrap_or(" \t\n");
        for (index, piece) in value.text.split(|character| separators.contains(character)).enumerate() {
            if index > 0 {
                fields.end();
            }
            if !piece.is_empty() && self.spend(value.sources.len()) {
                fields.current.push(piece, false);
                fields.current.value.absorb(value);
            }
        }
    }

    /// Adds the items of an array or of `$@`, each a field of its own.
    pub fn add_each(&mut self, values: &[Value], quoted: bool, state: &State<'a>, fields: &mut Fields) {
        for (index, value) in values.iter().enumerate() {
            match index {
                0 => {}
                _ if fields.splits => fields.end(),
                _ => fields.current.push(" ", true),
            }
            self.add(value, quoted, state, fields);
        }
    }

    /// The paths that a glob matches, spelled as the shell would spell them.
    pub fn matches(&mut self, pattern: &str, state: &State) -> Vec<String> {
        let mut found = vec![String::new()];
        let mut components = pattern.split('/').peekable();
        while let Some(component) = components.next() {
            let slash = if components.peek().is_some() { "/" } else { "" };
            let (mut next, mut pending) = (Vec::new(), found);
            while let Some(prefix) = pending.pop().filter(|_| self.spend(2)) {
                if !glob::is_pattern(component) {
                    next.push([&prefix, component, slash].concat());
                    continue;
                }
                let entries = self.entries(&self.resolve(&prefix, true, state));
                self.spend(entries.len() / 4);
                let visible = entries.iter().filter(|(name, _)| {
                    !name.starts_with('.') || component.starts_with('.') || state.scope.globs_hidden
                });
                // Agents' shells are often zsh, where `**/` is any number of folders.
                if component == "**" && !slash.is_empty() {
                    let folders = visible.filter(|(name, is_folder)| *is_folder && !crate::is_rebuildable(name));
                    pending.extend(folders.map(|(name, _)| [&prefix, name, "/"].concat()));
                    next.push(prefix);
                } else {
                    next.extend(
                        visible
                            .filter(|(name, _)| glob::matches_extended(component, name))
                            .map(|(name, _)| [&prefix, name, slash].concat()),
                    );
                }
            }
            found = next;
        }
        if !glob::is_pattern(pattern.rsplit('/').next().unwrap_or_default()) {
            found.retain(|it| {
                self.node(&self.resolve(it, false, state))
                    .is_some_and(|node| node == Node::Folder || !it.ends_with('/'))
            });
        }
        found.sort();
        found
    }

    fn entries(&self, folder: &str) -> Vec<(String, bool)> {
        if self.origin.remote || folder.contains(HOLE) {
            return Vec::new();
        }
        let prefix = path::join(folder, "");
        let made =
            self.made.range(prefix.clone()..).map_while(|(path, made)| Some((path, path.strip_prefix(&prefix)?, made)));
        let new = made.filter(|(path, name, _)| !name.contains('/') && self.world.node(path).is_none());
        new.map(|(_, name, made)| (name.to_owned(), matches!(made, Made::Folder)))
            .chain(self.world.list(folder))
            .collect()
    }
}
