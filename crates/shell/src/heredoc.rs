//! Heredoc bodies, which follow the line that announces them.

use std::{borrow::Cow, cell::Cell};

use crate::cursor::{Parsed, Parser};
use crate::words::Context;
use crate::{Piece, Problem, Word};

pub struct Pending<'a> {
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
    body: &'a Cell<Word<'a>>,
}

impl<'a> Parser<'a> {
    /// `body` holds the delimiter, which was read from `start` to here.
    pub fn await_heredoc(&mut self, body: &'a Cell<Word<'a>>, start: usize, strips_tabs: bool) -> Parsed<()> {
        let (word, written) = (body.take(), &self.source[start..self.at]);
        // A delimiter is never expanded: `<<$END` ends at a line that reads `$END`.
        let delimiter = match word.literal() {
            Some(text) => text,
            None if !written.contains(['\'', '\\', '(', '`']) => written.replace('"', ""),
            None => return Err(self.error(Problem::Expected("a plain heredoc delimiter"))),
        };
        let quoted = word.parts.iter().any(|part| part.quoted);
        self.pending.push(Pending { delimiter, quoted, strips_tabs, body });
        Ok(())
    }

    pub fn read_heredocs(&mut self) {
        for heredoc in std::mem::take(&mut self.pending) {
            let start = self.at;
            let mut text = &self.source[start..self.skip_body(&heredoc)];
            if heredoc.strips_tabs {
                let stripped: String = text.split_inclusive('\n').map(|line| line.trim_start_matches('\t')).collect();
                text = self.arena.alloc_str(&stripped);
            }
            let parts = self.within(text, start, |inner| {
                if heredoc.quoted {
                    inner.push(Piece::Text(text), true);
                } else if let Err(error) = inner.pieces(Context::Heredoc) {
                    inner.unreadable(error);
                }
                inner.arena.alloc_slice_copy(&inner.parts)
            });
            heredoc.body.set(Word { parts, span: self.span_from(start) });
        }
    }

    /// Advances past the delimiter, and returns where the body ended.
    fn skip_body(&mut self, heredoc: &Pending) -> usize {
        while self.at < self.source.len() {
            let start = self.at;
            let whole = self.line(!heredoc.quoted);
            let line = if heredoc.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            match line.strip_prefix(&heredoc.delimiter) {
                Some("") => return start,
                // Bash lets `EOF)` end both the heredoc and the substitution around it.
                Some(rest) if self.in_substitution && rest.contains(')') && matches!(whole, Cow::Borrowed(_)) => {
                    self.at = start + whole.len() - rest.len();
                    return start;
                }
                _ => {}
            }
        }
        self.at
    }

    fn line(&mut self, joins: bool) -> Cow<'a, str> {
        let mut line = Cow::Borrowed("");
        loop {
            let length = memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
            let text = &self.source[self.at..self.at + length];
            self.at = (self.at + length + 1).min(self.source.len());
            let continued = joins && text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
            if !continued {
                line += text;
                return line;
            }
            line.to_mut().push_str(&text[..length - 1]);
        }
    }
}
