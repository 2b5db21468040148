//! The grammar of words: quotes and expansions.

use crate::cursor::{Parsed, Parser, ends_word};
use crate::{Error, List, Parameter, Part, Piece, Problem, Script, Word, is_name_byte, unescape};

/// Where text stands, which settles what ends it and what quotes mean in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Word,
    /// After `=~`, where parentheses and bars are text.
    Regex,
    DoubleQuotes,
    Heredoc,
    /// Up to the unmatched `close`.
    Arithmetic {
        open: u8,
        close: u8,
    },
    /// After the operator of `${…}`. A pattern may also end at a slash.
    Operand {
        quoted: bool,
        pattern: bool,
        until_slash: bool,
    },
}

impl Context {
    fn is_quoted(self) -> bool {
        match self {
            Context::Word | Context::Regex => false,
            Context::Operand { quoted, pattern, .. } => quoted && !pattern,
            Context::DoubleQuotes | Context::Heredoc | Context::Arithmetic { .. } => true,
        }
    }
}

/// Longest first.
const OPERATORS: [&str; 23] = [
    ":-", ":=", ":?", ":+", "##", "%%", "//", "/#", "/%", "^^", ",,", "-", "=", "?", "+", "#", "%", "/", "^", ",", ":",
    "@", "*",
];

fn is_special(byte: u8) -> bool {
    ends_word(byte) || matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`' | b'[' | b']' | b'}' | b'/')
}

impl<'a> Parser<'a> {
    /// A word that is not empty.
    pub fn word(&mut self, context: Context) -> Parsed<Word<'a>> {
        let word = self.text(context)?;
        if word.parts.is_empty() { Err(self.error(Problem::Expected("a word"))) } else { Ok(word) }
    }

    pub fn text(&mut self, context: Context) -> Parsed<Word<'a>> {
        let (start, base) = (self.at, self.parts.len());
        let read = self.pieces(context);
        let parts = self.arena.alloc_slice_copy(&self.parts[base..]);
        self.parts.truncate(base);
        read.map(|()| Word { parts, span: self.span_from(start) })
    }

    pub fn push(&mut self, piece: Piece<'a>, quoted: bool) {
        self.parts.push(Part { piece, quoted });
    }

    /// Stands for text that bash accepts now and fails on later.
    pub fn unreadable(&mut self, error: Error) {
        self.push(Piece::Command(self.arena.alloc(Script { list: &[], error: Some(error) })), true);
    }

    pub fn at_process(&mut self) -> bool {
        matches!(self.peek(), Some(b'<' | b'>')) && (self.sees("<(") || self.sees(">("))
    }

    /// Reads up to the end of `context`, leaving the closing byte unread.
    pub fn pieces(&mut self, context: Context) -> Parsed<()> {
        let (start, quoted) = (self.at, context.is_quoted());
        let mut depth = 0;
        while self.peek().is_some() {
            let run = self.at;
            self.skip_plain(context, &mut depth);
            if self.at > run {
                self.push(Piece::Text(&self.source[run..self.at]), quoted);
                continue;
            }
            match self.rest() {
                [b'\\', ..] => self.backslash(context),
                [b'$', ..] => self.nested(|parser| parser.dollar(context))?,
                [b'`', ..] => self.nested(|parser| parser.backticks(context))?,
                [b'"', ..] if context == Context::DoubleQuotes => break,
                [b'"', ..] => self.double_quotes()?,
                [b'\'', ..] => self.single_quotes(quoted)?,
                [direction @ (b'<' | b'>'), ..] if self.at_process() => {
                    self.at += 1;
                    let list = self.substitution()?;
                    self.push(
                        if *direction == b'<' { Piece::ReadProcess(list) } else { Piece::WriteProcess(list) },
                        true,
                    );
                }
                _ => break,
            }
        }
        if depth > 0 { Err(self.unclosed("(", start)) } else { Ok(()) }
    }

    /// Advances over text that stands for itself. `depth` counts the brackets that are open in it.
    fn skip_plain(&mut self, context: Context, depth: &mut u32) {
        if context == Context::Heredoc {
            self.at += memchr::memchr3(b'$', b'`', b'\\', self.rest()).unwrap_or(self.rest().len());
            return;
        }
        let run = self.at;
        loop {
            self.at += self.rest().iter().take_while(|&&byte| !is_special(byte)).count();
            let Some(&byte) = self.rest().first() else { return };
            let after_glob = self.at > run && b"?*+@!".contains(&self.source.as_bytes()[self.at - 1]);
            match (byte, context) {
                (b'\\' | b'$' | b'`' | b'"', _) => return,
                (_, Context::DoubleQuotes) => {}
                (b'\'', _) => return,
                (_, Context::Arithmetic { open, .. }) if byte == open => *depth += 1,
                (_, Context::Arithmetic { close, .. }) if byte == close && *depth == 0 => return,
                (_, Context::Arithmetic { close, .. }) if byte == close => *depth -= 1,
                (b'<' | b'>', _) if !context.is_quoted() && self.at_process() => return,
                (b'}', Context::Operand { .. }) | (b'/', Context::Operand { until_slash: true, .. }) => return,
                (b'(', Context::Word) if *depth > 0 || after_glob => *depth += 1,
                (b'(', Context::Regex) => *depth += 1,
                (b')', Context::Word | Context::Regex) if *depth > 0 => *depth -= 1,
                (b'|', Context::Regex) => {}
                (_, Context::Word | Context::Regex) if *depth == 0 && ends_word(byte) => return,
                _ => {}
            }
            self.at += 1;
        }
    }

    fn backslash(&mut self, context: Context) {
        let start = self.at;
        let next = self.source[start + 1..].chars().next();
        self.at += 1 + next.map_or(0, char::len_utf8);
        let escapes = match (next, context) {
            (None, _) => false,
            (Some('$' | '`' | '\\'), _) | (Some('}'), Context::Operand { .. }) => true,
            (Some('"'), _) => context != Context::Heredoc,
            _ => !context.is_quoted(),
        };
        self.push(Piece::Text(&self.source[start + usize::from(escapes)..self.at]), true);
    }

    /// Inside `"${x:-…}"` and arithmetic, single quotes hide the closing bracket but not the expansions.
    fn single_quotes(&mut self, live: bool) -> Parsed<()> {
        let start = self.at;
        let length = memchr::memchr(b'\'', &self.rest()[1..]).ok_or_else(|| self.error(Problem::Unclosed("'")))?;
        self.at += length + 2;
        if live {
            let word = self.within(&self.source[start..self.at], start, |inner| inner.text(Context::Heredoc))?;
            self.parts.extend(word.parts);
        } else {
            self.push(Piece::Text(&self.source[start + 1..self.at - 1]), true);
        }
        Ok(())
    }

    fn double_quotes(&mut self) -> Parsed<()> {
        let (start, base) = (self.at, self.parts.len());
        self.at += 1;
        self.pieces(Context::DoubleQuotes)?;
        if self.parts.len() == base {
            self.push(Piece::Text(""), true);
        }
        if self.eat("\"") { Ok(()) } else { Err(self.unclosed("\"", start)) }
    }

    /// The text from after the opening byte to the first `close` without a backslash before it.
    fn escaped_text(&mut self, opener: &'static str, close: u8) -> Parsed<&'a str> {
        let start = self.at + 1;
        let mut end = start;
        loop {
            match self.source.as_bytes().get(end) {
                None => return Err(self.error(Problem::Unclosed(opener))),
                Some(b'\\') => end += 2,
                Some(&byte) if byte == close => break,
                Some(_) => end += 1,
            }
        }
        self.at = end + 1;
        Ok(&self.source[start..end])
    }

    fn backticks(&mut self, context: Context) -> Parsed<()> {
        let start = self.at;
        let mut raw = self.escaped_text("`", b'`')?.chars();
        let mut text = String::new();
        while let Some(character) = raw.next() {
            match (character == '\\').then(|| raw.next()).flatten() {
                None => text.push(character),
                Some('\n') => {}
                Some(escaped @ ('$' | '`' | '\\')) => text.push(escaped),
                Some('"') if context == Context::DoubleQuotes => text.push('"'),
                Some(other) => text.extend(['\\', other]),
            }
        }
        let script = self.within(self.arena.alloc_str(&text), start, Self::script);
        self.push(Piece::Command(self.arena.alloc(script)), context.is_quoted());
        Ok(())
    }

    fn dollar(&mut self, context: Context) -> Parsed<()> {
        let (start, quoted) = (self.at, context.is_quoted());
        let takes_quotes = !matches!(context, Context::DoubleQuotes | Context::Heredoc);
        self.at += 1;
        let piece = match self.peek() {
            Some(b'(') => match self.double_parentheses()? {
                Some(expression) => Piece::Arithmetic(self.arena.alloc(expression)),
                None => Piece::Command(self.arena.alloc(Script { list: self.substitution()?, error: None })),
            },
            Some(b'[') => Piece::Arithmetic(self.arena.alloc(self.subscript()?)),
            Some(b'{') => {
                let quoted_outside = quoted || matches!(context, Context::Operand { quoted: true, .. });
                Piece::Parameter(self.arena.alloc(self.braced(start, quoted_outside)?))
            }
            Some(b'"') if takes_quotes => return self.double_quotes(),
            Some(b'\'') if takes_quotes => {
                let text = unescape(self.escaped_text("$'", b'\'')?);
                let text = self.arena.alloc_str(text.split('\0').next().unwrap_or_default());
                self.push(Piece::Text(text), true);
                return Ok(());
            }
            _ => match self.parameter_name(false) {
                "" => Piece::Text("$"),
                name => Piece::Parameter(self.arena.alloc(Parameter { name, ..Parameter::default() })),
            },
        };
        self.push(piece, quoted);
        Ok(())
    }

    fn parameter_name(&mut self, braced: bool) -> &'a str {
        match self.peek() {
            Some(b'0'..=b'9') if braced => self.take_joined(|byte| byte.is_ascii_digit()),
            Some(b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => {
                self.at += 1;
                &self.source[self.at - 1..self.at]
            }
            _ => self.take_joined(is_name_byte),
        }
    }

    /// `${…}`, from its brace.
    fn braced(&mut self, start: usize, quoted: bool) -> Parsed<Parameter<'a>> {
        self.at += 1;
        let mut parameter = Parameter::default();
        if let [prefix @ (b'#' | b'!'), next, ..] = self.rest()
            && (is_name_byte(*next) || matches!(next, b'@' | b'*'))
        {
            (parameter.length, parameter.indirect) = (*prefix == b'#', *prefix == b'!');
            self.at += 1;
        }
        if !self.sees("$(") && !self.sees("${") {
            parameter.name = self.parameter_name(true);
        }
        if self.peek() == Some(b'[') {
            parameter.index = Some(self.subscript()?);
        }
        parameter.operator = OPERATORS.into_iter().find(|operator| self.eat(operator)).unwrap_or_default();
        let pattern = parameter.operator.starts_with(['#', '%', '/', '^', ',']);
        let until_slash = parameter.operator.starts_with('/');
        // An offset is arithmetic, where single quotes stop nothing.
        let quoted = quoted || parameter.operator == ":";
        parameter.operand = self.text(Context::Operand { quoted, pattern, until_slash })?;
        if self.eat("/") {
            parameter.replacement = self.text(Context::Operand { quoted, pattern, until_slash: false })?;
        }
        if !self.eat("}") {
            return Err(self.unclosed("${", start));
        }
        if parameter.name.is_empty() || (parameter.operator.is_empty() && !parameter.operand.parts.is_empty()) {
            self.unreadable(Error { problem: Problem::Unexpected, span: self.span_from(start) });
        }
        Ok(parameter)
    }

    /// `[…]`, from its bracket.
    pub fn subscript(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        self.at += 1;
        let index = self.text(Context::Arithmetic { open: b'[', close: b']' })?;
        if self.eat("]") { Ok(index) } else { Err(self.unclosed("[", start)) }
    }

    /// The expression in `((…))`, unless the two parentheses turn out to open subshells.
    pub fn double_parentheses(&mut self) -> Parsed<Option<Word<'a>>> {
        if !self.sees("((") {
            return Ok(None);
        }
        self.attempt(|parser| {
            parser.eat("((");
            let expression = parser.text(Context::Arithmetic { open: b'(', close: b')' })?;
            Ok(parser.eat("))").then_some(expression))
        })
    }

    /// `(…)` after `$`, `<` or `>`. A newline in it does not start the heredocs of the line around it.
    fn substitution(&mut self) -> Parsed<List<'a>> {
        let start = self.at - 1;
        self.eat("(");
        let outer = (std::mem::take(&mut self.pending), std::mem::replace(&mut self.in_substitution, true));
        let list = self.list();
        let unread = std::mem::take(&mut self.pending);
        (self.pending, self.in_substitution) = outer;
        let list = list?;
        match self.peek() {
            // Shells disagree about where the body of such a heredoc is.
            Some(b')') if !unread.is_empty() => Err(self.error(Problem::Expected("the heredoc's body"))),
            Some(b')') => {
                self.at += 1;
                Ok(list)
            }
            Some(_) => Err(self.error(Problem::Unexpected)),
            None => Err(self.unclosed("$(", start)),
        }
    }
}
