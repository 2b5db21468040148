//! The syntax tree.

use std::{cell::Cell, ops::Range};

/// Byte offsets into the parsed text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        let offset = |at| u32::try_from(at).unwrap_or(u32::MAX);
        Span { start: offset(start), end: offset(end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub problem: Problem,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("`{0}` is never closed")]
    Unclosed(&'static str),
    #[error("this is not bash syntax")]
    Unexpected,
    #[error("the text holds a NUL character")]
    Nul,
    #[error("it nests more than {} levels deep", crate::MAX_DEPTH)]
    TooDeep,
    #[error("it is too ambiguous to read in bounded time")]
    TooMuchWork,
}

impl Problem {
    /// The text may well be valid, but it is past a limit of this parser.
    pub fn is_limit(self) -> bool {
        matches!(self, Problem::TooDeep | Problem::TooMuchWork)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Script<'a> {
    /// Every complete command before the error: a shell may run them before it meets the rest.
    pub list: List<'a>,
    pub error: Option<Error>,
}

pub type List<'a> = &'a [Chain<'a>];

/// Pipelines joined by `&&` and `||`.
#[derive(Clone, Copy, Debug)]
pub struct Chain<'a> {
    pub pipelines: &'a [Pipeline<'a>],
    pub background: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Pipeline<'a> {
    pub when: When,
    pub negated: bool,
    pub commands: &'a [Command<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    AfterSuccess,
    AfterFailure,
}

#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub kind: Kind<'a>,
    pub redirects: &'a [Redirect<'a>],
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind<'a> {
    Simple(Simple<'a>),
    Group(List<'a>),
    /// Also a `coproc`.
    Subshell(List<'a>),
    If {
        branches: &'a [(List<'a>, List<'a>)],
        otherwise: List<'a>,
    },
    While {
        until: bool,
        condition: List<'a>,
        body: List<'a>,
    },
    /// Also `select`. Without `in`, there are no items and the loop is over `"$@"`.
    For {
        name: &'a str,
        items: Option<&'a [Word<'a>]>,
        body: List<'a>,
    },
    /// `for ((…))`.
    Count {
        header: Word<'a>,
        body: List<'a>,
    },
    Case {
        subject: Word<'a>,
        arms: &'a [Arm<'a>],
    },
    Function {
        name: &'a str,
        body: &'a Command<'a>,
    },
    /// `[[ … ]]`, with its operators as words.
    Test(&'a [Word<'a>]),
    /// `(( … ))`.
    Arithmetic(Word<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Simple<'a> {
    pub assignments: &'a [Assignment<'a>],
    pub words: &'a [Word<'a>],
    /// The assignments among the arguments of `export`, `local` and their kin.
    pub declared: &'a [Assignment<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct Arm<'a> {
    pub patterns: &'a [Word<'a>],
    pub body: List<'a>,
    /// Ends in `;&` or `;;&`.
    pub falls_through: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    pub name: &'a str,
    pub index: Option<Word<'a>>,
    pub append: bool,
    pub value: Assigned<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Assigned<'a> {
    Scalar(Word<'a>),
    Array(&'a [Word<'a>]),
}

#[derive(Clone, Copy, Debug)]
pub struct Redirect<'a> {
    /// None for `{name}>file`, where the shell picks the number.
    pub fd: Option<u32>,
    pub operator: Operator,
    /// A heredoc's body comes after the end of its line, so it is filled in later.
    pub target: &'a Cell<Word<'a>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Read,
    Write,
    Append,
    ReadWrite,
    /// `>&` and `<&`.
    Duplicate,
    /// `&>`.
    WriteBoth,
    /// `&>>`.
    AppendBoth,
    Heredoc,
    HereString,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Word<'a> {
    pub parts: &'a [Part<'a>],
    pub span: Span,
}

impl<'a> Word<'a> {
    /// The text of a word that is one unquoted piece.
    pub fn bare(&self) -> Option<&'a str> {
        match self.parts {
            [Part { piece: Piece::Text(text), quoted: false }] => Some(text),
            _ => None,
        }
    }

    /// The text, quotes removed, of a word without expansions.
    pub fn literal(&self) -> Option<String> {
        self.parts.iter().map(|part| if let Piece::Text(text) = part.piece { Some(text) } else { None }).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    pub piece: Piece<'a>,
    pub quoted: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a Parameter<'a>),
    /// `$(…)` or backticks. Also what bash reads only when it gets there, and then fails on.
    Command(&'a Script<'a>),
    /// `<(…)`.
    ReadProcess(List<'a>),
    /// `>(…)`.
    WriteProcess(List<'a>),
    Arithmetic(&'a Word<'a>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// `${#name}`.
    pub length: bool,
    /// `${!name}`.
    pub indirect: bool,
    pub index: Option<Word<'a>>,
    /// As written: `:-`, `##`, `//`, `:`, `@`… Empty if there is none.
    pub operator: &'static str,
    pub operand: Word<'a>,
    /// After the second slash of `${name/pattern/replacement}`.
    pub replacement: Word<'a>,
}
