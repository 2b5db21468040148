//! Finds credentials in text.
//!
//! One pass through a table made at compile time marks the places worth a look (`sieve`). There, a token is known by
//! its issuer's format (`formats`), or guessed from the words around it (`context`).

mod context;
mod formats;
mod sieve;
mod value;

use std::{borrow::Cow, ops::Range};

use sieve::Lead;

/// How sure a [`Hit`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// Only its surroundings say so: worth masking, but no reason to stop work.
    Guess,
    /// It has an issuer's format.
    Certain,
}

/// A credential in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The bytes of the secret itself, on character boundaries.
    pub span: Range<usize>,
    /// A stable name, such as `github-token`.
    pub kind: &'static str,
    pub certainty: Certainty,
}

/// The credentials in `text`, in order and without overlap. Takes linear time.
pub fn find(text: &str) -> Vec<Hit> {
    let bytes = text.as_bytes();
    let mut hits = Vec::new();
    let mut past_token = 0;
    let mut context = context::Context::new(bytes);
    sieve::leads(bytes, |at, lead| {
        if at < past_token {
            return;
        }
        let hit = match lead {
            Lead::Token => formats::token(bytes, at).inspect(|hit| past_token = hit.span.end),
            Lead::Name => context.named(at),
            Lead::Url => context.url_password(at),
            Lead::Program => context.program_password(at),
        };
        if let Some(hit) = hit {
            hits.push(hit);
        }
    });
    if hits.len() > 1 {
        merge(&mut hits);
    }
    hits
}

/// `text` with each credential replaced by `[masked KIND]`. Masking twice changes nothing more.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_hits(text, &find(text))
}

/// Like [`mask`], with the hits of a text that `text` is the beginning of. Cutting first would hide a secret's end,
/// and so keep its beginning.
pub fn mask_hits<'t>(text: &'t str, hits: &[Hit]) -> Cow<'t, str> {
    if hits.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut from = 0;
    for hit in hits.iter().take_while(|hit| hit.span.start < text.len()) {
        masked.extend([&text[from..hit.span.start], "[masked ", hit.kind, "]"]);
        from = hit.span.end.min(text.len());
    }
    masked.push_str(&text[from..]);
    Cow::Owned(masked)
}

/// How many masks `text` holds.
pub fn count_masks(text: &str) -> usize {
    let is_kind = |kind: &str| {
        !kind.is_empty() && kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    text.split("[masked ")
        .skip(1)
        .filter(|rest| rest.bytes().take(40).position(|byte| byte == b']').is_some_and(|end| is_kind(&rest[..end])))
        .count()
}

/// Overlapping hits become one, named after the surer.
pub fn merge(hits: &mut Vec<Hit>) {
    hits.sort_unstable_by_key(|hit| hit.span.start);
    hits.dedup_by(|next, kept| {
        let overlaps = next.span.start < kept.span.end;
        if overlaps {
            kept.span.end = kept.span.end.max(next.span.end);
            if next.certainty > kept.certainty {
                (kept.kind, kept.certainty) = (next.kind, next.certainty);
            }
        }
        overlaps
    });
}

/// Where the run of `accepted` bytes that starts at `from` ends, looking at no more than `limit` of them.
fn run_end(text: &[u8], from: usize, limit: usize, accepted: impl Fn(u8) -> bool) -> usize {
    from + text.iter().skip(from).take(limit).take_while(|&&byte| accepted(byte)).count()
}

fn position(text: &[u8], part: &str) -> Option<usize> {
    text.windows(part.len()).position(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}

/// Whether a word starts at `at`. The end of an escape (`\n`, `%3D`, a terminal colour) is no part of a word.
fn starts_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', b'0'..=b'7', _] | [.., b'0'..=b'9' | b'[', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
