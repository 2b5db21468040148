//! The parser's position in the text, and its limits.

use std::collections::BTreeSet;

use crate::{Arena, Error, MAX_DEPTH, Part, Problem, Span, heredoc::Pending};

pub type Parsed<T> = Result<T, Error>;

pub struct Parser<'a> {
    pub arena: &'a Arena,
    pub source: &'a str,
    pub at: usize,
    /// Heredocs whose bodies start after the next newline.
    pub pending: Vec<Pending<'a>>,
    pub in_substitution: bool,
    /// The parts of the words being read, innermost last. One stack spares an allocation per word.
    pub parts: Vec<Part<'a>>,
    /// Where text had to be rewritten before parsing (backticks), everything in it has this span.
    fixed_span: Option<Span>,
    depth: u32,
    /// How many more bytes may be read twice.
    rereads: usize,
    failed_attempts: BTreeSet<usize>,
}

pub fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

impl<'a> Parser<'a> {
    pub fn new(arena: &'a Arena, source: &'a str) -> Self {
        Parser {
            arena,
            source,
            at: 0,
            pending: Vec::new(),
            in_substitution: false,
            parts: Vec::new(),
            fixed_span: None,
            depth: 0,
            rereads: 4 * source.len() + (1 << 18),
            failed_attempts: BTreeSet::new(),
        }
    }

    /// Runs `read` on `text`, which stands for the source from `start` to here, under the same limits.
    pub fn within<T>(&mut self, text: &'a str, start: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let fixed_span = Some(self.span_from(start));
        let mut inner =
            Parser { fixed_span, depth: self.depth, rereads: self.rereads, ..Parser::new(self.arena, text) };
        let result = read(&mut inner);
        self.rereads = inner.rereads;
        result
    }

    pub fn rest(&self) -> &'a [u8] {
        self.source.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte. Line continuations vanish, as they do for bash everywhere but in quotes and comments.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'\\', b'\n', ..] => self.at += 2,
                rest => return rest.first().copied(),
            }
        }
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let start = self.at;
        for byte in text.bytes() {
            if self.peek() != Some(byte) {
                self.at = start;
                return false;
            }
            self.at += 1;
        }
        true
    }

    pub fn sees(&mut self, text: &str) -> bool {
        let start = self.at;
        let seen = self.eat(text);
        self.at = start;
        seen
    }

    pub fn keyword(&mut self, word: &str) -> bool {
        let start = self.at;
        let found = self.eat(word) && self.peek().is_none_or(ends_word);
        if !found {
            self.at = start;
        }
        found
    }

    /// The bytes from here that `accept` takes. It must treat all non-ASCII bytes alike.
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| accept(byte)).count();
        &self.source[start..self.at]
    }

    /// As `take_while`, across line continuations.
    pub fn take_joined(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let first = self.take_while(&accept);
        if !self.peek().is_some_and(&accept) {
            return first;
        }
        let mut joined = first.to_owned();
        while self.peek().is_some_and(&accept) {
            joined += self.take_while(&accept);
        }
        self.arena.alloc_str(&joined)
    }

    /// Skips blanks and a comment.
    pub fn skip_blanks(&mut self) -> Option<u8> {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => self.at += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                next => return next,
            }
        }
    }

    pub fn skip_lines(&mut self) -> Option<u8> {
        while self.skip_blanks() == Some(b'\n') {
            self.at += 1;
            self.read_heredocs();
        }
        self.peek()
    }

    pub fn span_from(&self, start: usize) -> Span {
        self.fixed_span.unwrap_or(Span::new(start, self.at))
    }

    /// An error at the token that starts here.
    pub fn error(&self, problem: Problem) -> Error {
        let length = self.rest().iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        Error { problem, span: self.fixed_span.unwrap_or(Span::new(self.at, self.at + length)) }
    }

    pub fn unclosed(&self, opener: &'static str, start: usize) -> Error {
        Error { problem: Problem::Unclosed(opener), span: self.span_from(start) }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return Err(self.error(Problem::TooDeep));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Tries one reading of an ambiguous opener such as `((`, and rewinds if it is the wrong one.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<Option<T>>) -> Parsed<Option<T>> {
        let (start, pending, parts) = (self.at, self.pending.len(), self.parts.len());
        if self.failed_attempts.contains(&start) {
            return Ok(None);
        }
        match read(self) {
            Ok(Some(found)) => return Ok(Some(found)),
            Err(error) if error.problem.is_limit() => return Err(error),
            Ok(None) | Err(_) => {}
        }
        let reread = self.at - start;
        self.at = start;
        self.rereads = self.rereads.checked_sub(reread).ok_or_else(|| self.error(Problem::TooMuchWork))?;
        self.failed_attempts.insert(start);
        self.pending.truncate(pending);
        self.parts.truncate(parts);
        Ok(None)
    }
}
