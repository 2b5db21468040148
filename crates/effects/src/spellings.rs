//! Other ordinary ways to type a command, from its program's table.

use crate::table::{self, Role, Takes};

/// Command lines that mean what `argv` means. Its words are joined as they are, so they must be quoted already.
pub fn spellings(argv: &[&str]) -> Vec<String> {
    let Some((program, arguments)) = argv.split_first() else { return Vec::new() };
    let replaced = |at: usize, count: usize, new: &[&str]| {
        [&argv[..at], new, &argv[(at + count).min(argv.len())..]].concat().join(" ")
    };
    let (flags, synonyms) = table::find(program).map_or((&[][..], &[][..]), |table| (table.flags, table.synonyms));
    let mut lines = Vec::new();
    for (at, word) in argv.iter().enumerate().skip(1).filter(|(_, word)| word.starts_with('-')) {
        let flag = flags.iter().find(|flag| arguments.starts_with(flag.under) && flag.names.contains(word));
        let value = argv.get(at + 1).filter(|_| flag.is_some_and(|flag| matches!(flag.takes, Takes::One(_))));
        if let Some(value) = value.filter(|_| word.starts_with("--")) {
            lines.push(replaced(at, 2, &[&format!("{word}={value}")]));
        }
        for name in flag.iter().flat_map(|flag| flag.names).filter(|name| *name != word) {
            match (name.strip_prefix('$'), value) {
                (None, _) => lines.push(replaced(at, 1, &[name])),
                (Some(variable), Some(value)) => lines.push(format!("{variable}={value} {}", replaced(at, 2, &[]))),
                (Some(_), None) => {}
            }
        }
        if let (None, [b'-', first, second]) = (flag, word.as_bytes())
            && first.is_ascii_alphabetic()
        {
            lines.push(replaced(at, 1, &[&format!("-{}{}", char::from(*second), char::from(*first))]));
        }
        if value.is_none() && flag.is_some() && at + 1 < argv.len() {
            lines.push(format!("{} {word}", replaced(at, 1, &[])));
        }
    }
    let folder = flags.iter().find(|flag| flag.under.is_empty() && flag.takes == Takes::One(Role::Cd));
    lines.extend(folder.and_then(|flag| flag.names.first()).map(|name| replaced(1, 0, &[name, "."])));
    for synonym in synonyms.iter().filter(|it| it.when.flags.is_empty() && !it.words.is_empty()) {
        if arguments.starts_with(synonym.words) && !synonym.when.words.concat().contains(['*', '|']) {
            lines.push(replaced(1, synonym.words.len(), synonym.when.words));
        }
    }
    lines
}
