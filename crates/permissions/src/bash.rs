//! What the client sees in a command line: its simple commands, and the files that a few well-known programs name.

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
};

use hardrail_shell::{Arena, Assigned, Command, Kind, List, Operator, Piece, Simple, Word, parse};

use crate::{Rule, absolute};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// One simple command.
pub struct Part {
    /// Every form of it that a deny or ask rule is tried on.
    pub spellings: Vec<String>,
    /// As written and as its words, for allow rules, unless it starts with an assignment that they do not look past.
    allowable: Option<(String, String)>,
    pub read_only: bool,
    /// `acceptEdits` takes it for an edit.
    pub edits_files: bool,
    /// Which of the script's files are its arguments.
    pub files: Range<usize>,
}

pub struct Script {
    pub parts: Vec<Part>,
    pub files: Vec<(Access, PathBuf)>,
    /// It has no substitution, loop or subshell, which always prompt.
    pub plain: bool,
}

/// A program that runs its arguments: its flags that take a value, and the operands before the command.
struct Wrapper(&'static str, &'static [&'static str], usize);

/// Every rule looks through these.
const PLAIN_WRAPPERS: &[Wrapper] = &[
    Wrapper("builtin", &[], 0),
    Wrapper("command", &[], 0),
    Wrapper("nice", &["-n"], 0),
    Wrapper("nohup", &[], 0),
    Wrapper("stdbuf", &["-i", "-o", "-e"], 0),
    Wrapper("time", &[], 0),
    Wrapper("timeout", &["-s", "-k"], 1),
];
/// Only deny and ask rules look through these, apart from an `xargs` without flags.
const OTHER_WRAPPERS: &[Wrapper] = &[
    Wrapper("env", &["-u", "-C"], 0),
    Wrapper("exec", &["-a"], 0),
    Wrapper("flock", &["-w"], 1),
    Wrapper("setsid", &[], 0),
    Wrapper("sudo", &["-u", "-g"], 0),
    Wrapper("xargs", &["-n", "-I", "-P", "-L", "-d"], 0),
];
const HARMLESS_VARIABLES: &str = "CGO_ENABLED FORCE_COLOR GOARCH GOOS LANG LC_ALL NODE_ENV NO_COLOR PYTHONUNBUFFERED \
    RUST_BACKTRACE RUST_LOG TERM TZ";
const KNOWN_VARIABLES: &str = "HOME PWD USER SHELL TMPDIR PATH";

const READS_OPERANDS: &str = "base64 cat cmp column cut diff du file head hexdump ls md5sum nl od sha1sum sha256sum \
    sort stat strings tail uniq wc";
/// The first operand is a pattern or a program.
const READS_LATER_OPERANDS: &str = "grep jq rg sed";
const READS_NOTHING: &str = "basename cd date dirname echo false printf pwd seq sleep tr true uname which whoami";
const READ_ONLY_GIT: &str = "blame diff log ls-files rev-parse show status";
const WRITES_OPERANDS: &str = "mkdir mv rm rmdir tee touch";

fn has(table: &str, word: &str) -> bool {
    table.split(' ').any(|known| known == word)
}

impl Part {
    pub fn is_allowed_by(&self, rule: Rule) -> bool {
        let matches = |(written, words): &(String, String)| {
            rule.matches_command(written) || (!rule.is_exact() && rule.matches_command(words))
        };
        self.allowable.as_ref().is_some_and(matches)
    }
}

pub fn read(source: &str, home: &Path, cwd: &Path) -> Script {
    let arena = Arena::new();
    let parsed = parse(&arena, source);
    let script = Script { parts: Vec::new(), files: Vec::new(), plain: parsed.error.is_none() };
    let mut reader = Reader { source, home, cwd: cwd.into(), variables: HashMap::new(), script };
    reader.list(parsed.list);
    reader.script
}

struct Reader<'s> {
    source: &'s str,
    home: &'s Path,
    cwd: PathBuf,
    variables: HashMap<String, String>,
    script: Script,
}

impl Reader<'_> {
    fn list(&mut self, list: List) {
        let commands = list.iter().flat_map(|chain| chain.pipelines).flat_map(|pipeline| pipeline.commands);
        commands.for_each(|command| self.command(command));
    }

    fn command(&mut self, command: &Command) {
        self.script.plain &= matches!(command.kind, Kind::Simple(_));
        match command.kind {
            Kind::Simple(simple) => self.simple(simple),
            Kind::Group(body) | Kind::Subshell(body) | Kind::Count { body, .. } => self.list(body),
            Kind::For { items, body, .. } => {
                items.into_iter().flatten().for_each(|item| drop(self.word(item)));
                self.list(body);
            }
            Kind::If { branches, otherwise } => {
                branches
                    .iter()
                    .flat_map(|&(test, body)| [test, body])
                    .chain([otherwise])
                    .for_each(|list| self.list(list));
            }
            Kind::While { condition, body, .. } => [condition, body].into_iter().for_each(|list| self.list(list)),
            Kind::Case { arms, .. } => arms.iter().for_each(|arm| self.list(arm.body)),
            Kind::Function { body, .. } => self.command(body),
            Kind::Test(words) => words.iter().for_each(|word| drop(self.word(word))),
            Kind::Arithmetic(_) => {}
        }
        for redirect in command.redirects {
            let target = self.word(&redirect.target.get());
            match redirect.operator {
                Operator::Duplicate | Operator::Heredoc | Operator::HereString => {}
                Operator::Read => self.file(Access::Read, &target),
                _ => self.file(Access::Write, &target),
            }
        }
    }

    /// The text of a word, in which what cannot be resolved stands as it is written.
    fn word(&mut self, word: &Word) -> String {
        let mut text = Some(String::new());
        for part in word.parts {
            let piece = match part.piece {
                Piece::Text(text) => Some(text.to_owned()),
                Piece::Parameter(parameter) => {
                    let value = self.variables.get(parameter.name).cloned();
                    self.script.plain &= value.is_some() || has(KNOWN_VARIABLES, parameter.name);
                    value
                }
                Piece::Command(&hardrail_shell::Script { list, .. })
                | Piece::ReadProcess(list)
                | Piece::WriteProcess(list) => {
                    self.script.plain = false;
                    self.list(list);
                    None
                }
                Piece::Arithmetic(_) => None,
            };
            text = text.zip(piece).map(|(text, piece)| text + &piece);
        }
        text.unwrap_or_else(|| self.source.get(word.span.range()).unwrap_or_default().to_owned())
    }

    fn simple(&mut self, simple: Simple) {
        for assignment in simple.assignments {
            let Assigned::Scalar(value) = assignment.value else { continue };
            let value = self.word(&value);
            if simple.words.is_empty() {
                self.variables.insert(assignment.name.to_owned(), value);
            }
        }
        let words: Vec<_> = simple.words.iter().map(|word| self.word(word)).collect();
        let Some(last) = simple.words.last() else { return };
        let written = |from: usize| self.source.get(simple.words[from].span.range().start..last.span.range().end);

        let mut spellings = vec![written(0).unwrap_or_default().to_owned()];
        let (mut at, mut allowed_at) = (0, 0);
        loop {
            let program = words[at].rsplit('/').next().unwrap_or_default();
            spellings.push(words[at..].join(" "));
            spellings.push(
                [program].into_iter().chain(words[at + 1..].iter().map(String::as_str)).collect::<Vec<_>>().join(" "),
            );
            let plain = PLAIN_WRAPPERS.iter().find(|wrapper| wrapper.0 == words[at]);
            let wrapper = plain.or_else(|| OTHER_WRAPPERS.iter().find(|wrapper| wrapper.0 == program));
            let Some(next) = wrapper.and_then(|wrapper| wrapper.command(&words, at)) else { break };
            if allowed_at == at && (plain.is_some() || (program == "xargs" && next == at + 1)) {
                allowed_at = next;
            }
            at = next;
        }
        let harmless = simple.assignments.iter().all(|assignment| has(HARMLESS_VARIABLES, assignment.name));
        let allowable =
            written(allowed_at).filter(|_| harmless).map(|text| (text.into(), words[allowed_at..].join(" ")));

        let first_file = self.script.files.len();
        let access = self.operands(&words[at], &words[at + 1..]).filter(|_| harmless && at == allowed_at);
        self.script.parts.push(Part {
            spellings,
            allowable,
            read_only: access == Some(Access::Read),
            edits_files: access == Some(Access::Write) && words[at] != "tee",
            files: first_file..self.script.files.len(),
        });
    }

    /// Notes the files that a well-known program names, and says what kind of program it is.
    fn operands(&mut self, program: &str, arguments: &[String]) -> Option<Access> {
        let operands: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
        let flag = |flags: &[&str]| arguments.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)));
        let (access, files) = match (program, &operands[..]) {
            ("cd", [folder]) => {
                self.file(Access::Read, folder);
                self.cwd = absolute(folder, self.home, &self.cwd);
                return Some(Access::Read);
            }
            ("cp", [sources @ .., _]) => {
                sources.iter().for_each(|source| self.file(Access::Read, source));
                (Access::Write, &operands[sources.len()..])
            }
            ("git", [subcommand, ..]) if has(READ_ONLY_GIT, subcommand) => (Access::Read, &[][..]),
            ("find", [_, ..]) if !flag(&["-exec", "-ok", "-delete", "-fprint"]) => (Access::Read, &operands[..1]),
            ("sed", [_, files @ ..]) if flag(&["-i", "--in-place"]) => (Access::Write, files),
            (_, [_, files @ ..]) if has(READS_LATER_OPERANDS, program) => (Access::Read, files),
            (_, files) if has(READS_OPERANDS, program) => (Access::Read, files),
            (_, files) if has(WRITES_OPERANDS, program) => (Access::Write, files),
            _ => return has(READS_NOTHING, program).then_some(Access::Read),
        };
        files.iter().for_each(|file| self.file(access, file));
        Some(access)
    }

    fn file(&mut self, access: Access, path: &str) {
        if path != "/dev/null" {
            self.script.files.push((access, absolute(path, self.home, &self.cwd)));
        }
    }
}

impl Wrapper {
    /// Where the command starts that this wrapper, at `at`, runs.
    fn command(&self, words: &[String], mut at: usize) -> Option<usize> {
        let &Self(name, valued, operands) = self;
        at += 1;
        while let Some(flag) =
            words.get(at).filter(|word| word.starts_with('-') || (name == "env" && word.contains('=')))
        {
            at += 1 + usize::from(valued.contains(&flag.as_str()));
        }
        Some(at + operands).filter(|&at| at < words.len())
    }
}
