//! The grammar of lists, pipelines and commands.

use std::cell::Cell;

use bumpalo::collections::Vec;

use crate::cursor::{Parsed, Parser, ends_word};
use crate::words::Context;
use crate::{Arm, Assigned, Assignment, Chain, Command, Kind, List, Operator, Part, Piece, Pipeline, Problem};
use crate::{Redirect, Script, Simple, When, Word, is_name, is_name_byte};

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const DECLARERS: [&str; 5] = ["export", "local", "declare", "typeset", "readonly"];

/// Longest first, with the descriptor that each acts on by default.
const REDIRECTIONS: [(&str, Operator, u32); 11] = [
    ("<<<", Operator::HereString, 0),
    ("<<", Operator::Heredoc, 0),
    ("<&", Operator::Duplicate, 0),
    ("<>", Operator::ReadWrite, 0),
    ("<", Operator::Read, 0),
    (">>", Operator::Append, 1),
    (">&", Operator::Duplicate, 1),
    (">|", Operator::Write, 1),
    (">", Operator::Write, 1),
    ("&>>", Operator::AppendBoth, 1),
    ("&>", Operator::WriteBoth, 1),
];

impl<'a> Parser<'a> {
    pub fn script(&mut self) -> Script<'a> {
        let mut chains = Vec::new_in(self.arena);
        let error = self.chains(&mut chains).err().or_else(|| self.peek().map(|_| self.error(Problem::Unexpected)));
        Script { list: chains.into_bump_slice(), error }
    }

    pub fn list(&mut self) -> Parsed<List<'a>> {
        let mut chains = Vec::new_in(self.arena);
        self.chains(&mut chains)?;
        Ok(chains.into_bump_slice())
    }

    fn chains(&mut self, chains: &mut Vec<'a, Chain<'a>>) -> Parsed<()> {
        while self.skip_lines().is_some() && !self.at_closer() {
            let pipelines = self.pipelines()?;
            let next = self.skip_blanks();
            chains.push(Chain { pipelines, background: next == Some(b'&') });
            match next {
                Some(b';') if self.sees(";;") || self.sees(";&") => break,
                Some(b';' | b'&') => self.at += 1,
                Some(b'\n') => {}
                _ => break,
            }
        }
        Ok(())
    }

    fn at_closer(&mut self) -> bool {
        let start = self.at;
        let found = match self.peek() {
            Some(b')' | b';') => true,
            Some(b't' | b'e' | b'f' | b'd' | b'}') => CLOSERS.iter().any(|closer| self.keyword(closer)),
            _ => false,
        };
        self.at = start;
        found
    }

    /// A list that holds at least one command.
    fn body(&mut self) -> Parsed<List<'a>> {
        let list = self.list()?;
        if list.is_empty() { Err(self.error(Problem::Expected("a command"))) } else { Ok(list) }
    }

    fn body_until(&mut self, closer: &'static str) -> Parsed<List<'a>> {
        let list = self.body()?;
        self.expect(closer)?;
        Ok(list)
    }

    fn expect(&mut self, word: &'static str) -> Parsed<()> {
        let found = if word == ")" { self.eat(word) } else { self.keyword(word) };
        if found { Ok(()) } else { Err(self.error(Problem::Expected(word))) }
    }

    fn pipelines(&mut self) -> Parsed<&'a [Pipeline<'a>]> {
        let mut pipelines = Vec::with_capacity_in(1, self.arena);
        let mut when = When::Always;
        loop {
            pipelines.push(self.pipeline(when)?);
            self.skip_blanks();
            when = if self.eat("&&") {
                When::AfterSuccess
            } else if self.eat("||") {
                When::AfterFailure
            } else {
                return Ok(pipelines.into_bump_slice());
            };
            self.skip_lines();
        }
    }

    fn pipeline(&mut self, when: When) -> Parsed<Pipeline<'a>> {
        let (mut negated, start) = (false, self.at);
        loop {
            if self.keyword("!") {
                negated = !negated;
            } else if self.keyword("time") {
                for option in ["-p", "--"] {
                    self.skip_blanks();
                    self.keyword(option);
                }
            } else {
                break;
            }
            self.skip_blanks();
        }
        if self.at > start && matches!(self.peek(), None | Some(b'\n' | b';')) {
            return Ok(Pipeline { when, negated, commands: &[] });
        }
        let mut commands = Vec::with_capacity_in(1, self.arena);
        loop {
            commands.push(self.command()?);
            if self.skip_blanks() != Some(b'|') || self.sees("||") {
                return Ok(Pipeline { when, negated, commands: commands.into_bump_slice() });
            }
            self.at += 1;
            self.eat("&");
            self.skip_lines();
        }
    }

    fn command(&mut self) -> Parsed<Command<'a>> {
        self.nested(|parser| match parser.compound()? {
            Some(command) => Ok(command),
            None if parser.at_closer() => Err(parser.error(Problem::Expected("a command"))),
            None => parser.simple(),
        })
    }

    fn compound(&mut self) -> Parsed<Option<Command<'a>>> {
        let start = self.at;
        let kind = match self.peek() {
            Some(b'(') => match self.double_parentheses()? {
                Some(expression) => Kind::Arithmetic(expression),
                None => {
                    self.at += 1;
                    Kind::Subshell(self.body_until(")")?)
                }
            },
            Some(b'{') if self.keyword("{") => Kind::Group(self.body_until("}")?),
            Some(b'[') if self.keyword("[[") => self.test(start)?,
            Some(b'i') if self.keyword("if") => self.if_clause()?,
            Some(b'w') if self.keyword("while") => self.while_clause(false)?,
            Some(b'u') if self.keyword("until") => self.while_clause(true)?,
            Some(b'f' | b's') if self.keyword("for") || self.keyword("select") => self.for_clause()?,
            Some(b'c') if self.keyword("case") => self.case_clause()?,
            Some(b'c') if self.keyword("coproc") => self.coproc()?,
            Some(b'f') if self.keyword("function") => {
                self.skip_blanks();
                let name = self.take_while(|byte| !ends_word(byte));
                self.skip_blanks();
                self.attempt(|parser| Ok(parser.empty_parentheses().then_some(())))?;
                self.function(name)?
            }
            _ => return Ok(None),
        };
        let mut redirects = Vec::new_in(self.arena);
        let mut span = self.span_from(start);
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            span = self.span_from(start);
        }
        Ok(Some(Command { kind, redirects: redirects.into_bump_slice(), span }))
    }

    fn if_clause(&mut self) -> Parsed<Kind<'a>> {
        let mut branches = Vec::new_in(self.arena);
        loop {
            branches.push((self.body_until("then")?, self.body()?));
            if !self.keyword("elif") {
                break;
            }
        }
        let otherwise = if self.keyword("else") { self.body()? } else { &[] };
        self.expect("fi")?;
        Ok(Kind::If { branches: branches.into_bump_slice(), otherwise })
    }

    fn while_clause(&mut self, until: bool) -> Parsed<Kind<'a>> {
        Ok(Kind::While { until, condition: self.body_until("do")?, body: self.body_until("done")? })
    }

    fn for_clause(&mut self) -> Parsed<Kind<'a>> {
        self.skip_blanks();
        if let Some(header) = self.double_parentheses()? {
            return Ok(Kind::Count { header, body: self.loop_body()? });
        }
        let name = self.take_joined(is_name_byte);
        if name.is_empty() {
            return Err(self.error(Problem::Expected("a variable's name")));
        }
        self.skip_lines();
        let mut items = None;
        if self.keyword("in") {
            let mut words = Vec::new_in(self.arena);
            while !matches!(self.skip_blanks(), None | Some(b';' | b'\n')) {
                words.push(self.word(Context::Word)?);
            }
            items = Some(words.into_bump_slice());
        }
        Ok(Kind::For { name, items, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Parsed<List<'a>> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        if self.keyword("{") {
            return self.body_until("}");
        }
        self.expect("do")?;
        self.body_until("done")
    }

    fn case_clause(&mut self) -> Parsed<Kind<'a>> {
        self.skip_blanks();
        let subject = self.word(Context::Word)?;
        self.skip_lines();
        self.expect("in")?;
        let mut arms = Vec::new_in(self.arena);
        loop {
            self.skip_lines();
            if self.keyword("esac") {
                break;
            }
            self.eat("(");
            let mut patterns = Vec::new_in(self.arena);
            while patterns.is_empty() || self.eat("|") {
                self.skip_blanks();
                patterns.push(self.word(Context::Word)?);
                self.skip_blanks();
            }
            self.expect(")")?;
            let body = self.list()?;
            let falls_through = self.eat(";;&") || self.eat(";&");
            arms.push(Arm { patterns: patterns.into_bump_slice(), body, falls_through });
            if !falls_through && !self.eat(";;") {
                self.expect("esac")?;
                break;
            }
        }
        Ok(Kind::Case { subject, arms: arms.into_bump_slice() })
    }

    fn coproc(&mut self) -> Parsed<Kind<'a>> {
        self.skip_blanks();
        // A name is only a name if a compound command follows it.
        let named = self.attempt(|parser| {
            let name = parser.take_while(is_name_byte);
            parser.skip_blanks();
            if is_name(name) { parser.nested(Self::compound) } else { Ok(None) }
        })?;
        let commands = self.arena.alloc([named.map_or_else(|| self.command(), Ok)?]);
        let pipelines = self.arena.alloc([Pipeline { when: When::Always, negated: false, commands }]);
        Ok(Kind::Subshell(self.arena.alloc([Chain { pipelines, background: true }])))
    }

    fn empty_parentheses(&mut self) -> bool {
        self.eat("(") && self.skip_blanks() == Some(b')') && self.eat(")")
    }

    fn function(&mut self, name: &'a str) -> Parsed<Kind<'a>> {
        self.skip_lines();
        let body = self.nested(Self::compound)?.ok_or_else(|| self.error(Problem::Expected("a function's body")))?;
        Ok(Kind::Function { name, body: self.arena.alloc(body) })
    }

    fn test(&mut self, start: usize) -> Parsed<Kind<'a>> {
        let mut words: Vec<Word> = Vec::new_in(self.arena);
        while self.skip_lines().is_some() {
            if self.keyword("]]") {
                return Ok(Kind::Test(words.into_bump_slice()));
            }
            let at = self.at;
            let word = if words.last().and_then(Word::bare) == Some("=~") {
                self.word(Context::Regex)?
            } else if !self.at_process()
                && let Some(operator) = ["&&", "||", "(", ")", "<", ">"].into_iter().find(|text| self.eat(text))
            {
                let parts = self.arena.alloc([Part { piece: Piece::Text(operator), quoted: false }]);
                Word { parts, span: self.span_from(at) }
            } else {
                self.word(Context::Word)?
            };
            words.push(word);
        }
        Err(self.unclosed("[[", start))
    }

    fn simple(&mut self) -> Parsed<Command<'a>> {
        let start = self.at;
        let mut span = self.span_from(start);
        let (mut assignments, mut declared) = (Vec::new_in(self.arena), Vec::new_in(self.arena));
        let mut words: Vec<Word> = Vec::new_in(self.arena);
        let mut redirects = Vec::new_in(self.arena);
        let mut declares = false;
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if self.peek().is_none_or(ends_word) && !self.at_process() {
                break;
            } else if (words.is_empty() || declares)
                && let Some(assignment) = self.assignment()?
            {
                if declares { &mut declared } else { &mut assignments }.push(assignment);
            } else {
                let word = self.word(Context::Word)?;
                declares |= words.is_empty() && word.bare().is_some_and(|name| DECLARERS.contains(&name));
                words.push(word);
            }
            span = self.span_from(start);
        }
        if let ([name], [], [], Some(b'(')) = (&words[..], &assignments[..], &redirects[..], self.peek()) {
            let Some(name) = name.bare().filter(|_| self.empty_parentheses()) else {
                return Err(self.error(Problem::Unexpected));
            };
            return Ok(Command { kind: self.function(name)?, redirects: &[], span: self.span_from(start) });
        }
        if assignments.is_empty() && words.is_empty() && redirects.is_empty() {
            return Err(self.error(Problem::Expected("a command")));
        }
        let (assignments, declared) = (assignments.into_bump_slice(), declared.into_bump_slice());
        let kind = Kind::Simple(Simple { assignments, words: words.into_bump_slice(), declared });
        Ok(Command { kind, redirects: redirects.into_bump_slice(), span })
    }

    fn assignment(&mut self) -> Parsed<Option<Assignment<'a>>> {
        let start = self.at;
        let name = self.take_joined(is_name_byte);
        let mut index = None;
        if is_name(name) && self.peek() == Some(b'[') {
            index = self.attempt(|parser| {
                let index = parser.subscript()?;
                Ok((parser.sees("=") || parser.sees("+=")).then_some(index))
            })?;
        }
        let append = self.eat("+=");
        if !is_name(name) || !(append || self.eat("=")) {
            self.at = start;
            return Ok(None);
        }
        let value = if self.eat("(") {
            let mut items = Vec::new_in(self.arena);
            while self.skip_lines().ok_or_else(|| self.unclosed("(", start))? != b')' {
                items.push(self.word(Context::Word)?);
            }
            self.at += 1;
            Assigned::Array(items.into_bump_slice())
        } else {
            Assigned::Scalar(self.text(Context::Word)?)
        };
        Ok(Some(Assignment { name, index, append, value }))
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect<'a>>> {
        let next = self.skip_blanks();
        let start = self.at;
        let (numbered, named) = match next {
            Some(b'0'..=b'9') => (self.take_joined(|byte| byte.is_ascii_digit()).parse().ok(), false),
            Some(b'{') => (None, self.eat("{") && is_name(self.take_while(is_name_byte)) && self.eat("}")),
            Some(b'<' | b'>' | b'&') => (None, false),
            _ => return Ok(None),
        };
        let prefixed = self.at > start;
        let possible = !prefixed || ((numbered.is_some() || named) && self.peek() != Some(b'&'));
        let found = (possible && !self.at_process()).then(|| REDIRECTIONS.iter().find(|(text, ..)| self.eat(text)));
        let Some(&(_, operator, default)) = found.flatten() else {
            self.at = start;
            return Ok(None);
        };
        let strips_tabs = operator == Operator::Heredoc && self.eat("-");
        self.skip_blanks();
        let word_start = self.at;
        let word = self.word(Context::Word)?;
        let target = &*self.arena.alloc(Cell::new(word));
        if operator == Operator::Heredoc {
            self.await_heredoc(target, word_start, strips_tabs)?;
        }
        let fd = (!named).then_some(numbered.unwrap_or(default));
        Ok(Some(Redirect { fd, operator, target, span: self.span_from(start) }))
    }
}
