//! Brace expansion, which comes before all other expansions and works on the unquoted text.

use hardrail_shell::{Part, Piece, Word};

use crate::walk::Walk;

/// A longer range of numbers is taken as one unknown number.
const MAX_RANGE: u64 = 32;

fn bare<'a>(part: &Part<'a>) -> Option<&'a str> {
    if let Part { piece: Piece::Text(text), quoted: false } = part { Some(text) } else { None }
}

fn text(text: &str) -> Part<'_> {
    Part { piece: Piece::Text(text), quoted: false }
}

impl<'a> Walk<'a> {
    /// The words that `word` stands for, if it has braces.
    pub fn braces(&mut self, word: Word<'a>) -> Option<Vec<Vec<Part<'a>>>> {
        word.parts.iter().filter_map(bare).find(|text| text.contains('{'))?;
        // Each brace and comma becomes a part of its own.
        let mut parts = Vec::new();
        for part in word.parts {
            let Some(whole) = bare(part) else {
                parts.push(*part);
                continue;
            };
            for piece in whole.split_inclusive(['{', ',', '}']) {
                let (run, mark) = piece.split_at(piece.len() - usize::from(piece.ends_with(['{', ',', '}'])));
                parts.extend([run, mark].into_iter().filter(|it| !it.is_empty()).map(text));
            }
        }
        let (mut pending, mut done) = (vec![parts], Vec::new());
        while let Some(parts) = pending.pop() {
            match self.first_group(&parts) {
                Some((start, end, choices)) if self.spend(parts.len() * choices.len()) => {
                    pending.extend(
                        choices.iter().rev().map(|choice| [&parts[..start], choice, &parts[end + 1..]].concat()),
                    );
                }
                _ => done.push(parts),
            }
        }
        Some(done)
    }

    /// The first group to close that expands: where its braces are, and its choices.
    fn first_group(&self, parts: &[Part<'a>]) -> Option<(usize, usize, Vec<Vec<Part<'a>>>)> {
        let mut open: Vec<Vec<usize>> = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            match bare(part) {
                Some("{") => open.push(vec![at]),
                Some(",") => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
                Some("}") if let Some(mut marks) = open.pop() => {
                    marks.push(at);
                    let choices = match &parts[marks[0] + 1..at] {
                        _ if marks.len() > 2 => {
                            Some(marks.windows(2).map(|pair| parts[pair[0] + 1..pair[1]].to_vec()).collect())
                        }
                        [only] => bare(only).and_then(|range| self.range(range)),
                        _ => None,
                    };
                    if let Some(choices) = choices {
                        return Some((marks[0], at, choices));
                    }
                }
                _ => {}
            }
        }
        None
    }

    fn range(&self, range: &str) -> Option<Vec<Vec<Part<'a>>>> {
        let mut ends = range.split("..");
        let (first, last) = (ends.next()?, ends.next()?);
        let items: Vec<String> = match (first.parse::<i64>(), last.parse::<i64>(), first.as_bytes(), last.as_bytes()) {
            (Ok(from), Ok(to), ..) if from.abs_diff(to) > MAX_RANGE => {
                return Some(vec![vec![Part {
                    piece: Piece::Arithmetic(self.arena.alloc(Word::default())),
                    quoted: true,
                }]]);
            }
            (Ok(from), Ok(to), ..) => (from.min(to)..=from.max(to))
                .map(|n| format!("{n:00$}", if first.starts_with('0') { first.len() } else { 0 }))
                .collect(),
            (_, _, &[from], &[to]) => (from.min(to)..=from.max(to)).map(|letter| char::from(letter).into()).collect(),
            _ => return None,
        };
        Some(
            items
                .iter()
                .map(|item| vec![Part { piece: Piece::Text(self.arena.alloc_str(item)), quoted: true }])
                .collect(),
        )
    }
}
