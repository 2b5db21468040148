//! Bash text to a syntax tree with spans.
//!
//! One recursive pass with no recovery. Text that cannot be read is an [`Error`] in the tree, never a command
//! left out. The tree lives in the caller's arena, so that it is cheap to build and free to drop.

mod commands;
mod cursor;
mod escapes;
mod heredoc;
mod tree;
mod words;

pub use bumpalo::Bump as Arena;
pub use escapes::unescape;
pub use tree::*;

/// How deeply commands and expansions may nest.
pub const MAX_DEPTH: u32 = 128;

/// Parses `source` as far as it can be read. See [`Script::error`].
pub fn parse<'a>(arena: &'a Arena, source: &'a str) -> Script<'a> {
    let mut parser = cursor::Parser::new(arena, source);
    match memchr::memchr(0, source.as_bytes()) {
        Some(at) => Script { list: &[], error: Some(Error { problem: Problem::Nul, span: Span::new(at, at + 1) }) },
        None => parser.script(),
    }
}

/// Whether `text` can name a variable.
pub fn is_name(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit()) && text.bytes().all(is_name_byte)
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// `text` as one shell word that means exactly `text`.
pub fn quote(text: &str) -> String {
    let plain = |byte: u8| is_name_byte(byte) || b"-./:@%+,".contains(&byte);
    if !text.is_empty() && text.bytes().all(plain) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
