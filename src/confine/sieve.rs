//! Tells at a glance that no rule can concern a path, which is so for nearly every file that a program opens.
//!
//! A pattern matches a path only if each of its names matches one of the path's, so one name is enough to look for.

use hardrail_effects::glob;

pub struct Sieve {
    /// Name patterns in lower case, by their last byte; if that is not fixed, by their first; else in `rest`.
    by_last: Vec<Vec<String>>,
    by_first: Vec<Vec<String>>,
    rest: Vec<String>,
    /// The folder that was looked at last, and whether it was caught.
    folder: (String, bool),
}

impl Sieve {
    pub fn new<'p>(patterns: impl Iterator<Item = &'p str>) -> Self {
        let mut sieve = Sieve {
            by_last: vec![Vec::new(); 256],
            by_first: vec![Vec::new(); 256],
            rest: Vec::new(),
            folder: Default::default(),
        };
        for pattern in patterns {
            let name = pattern.rsplit('/').find(|name| !name.trim_matches('*').is_empty()).unwrap_or("*");
            // A class could lose members in lower case.
            let name =
                name.split_once(['[', '\\']).map_or(name.to_lowercase(), |(plain, _)| plain.to_lowercase() + "*");
            let fixed = |byte: Option<&u8>| byte.filter(|byte| !b"*?".contains(byte)).map(|byte| usize::from(*byte));
            match (fixed(name.as_bytes().last()), fixed(name.as_bytes().first())) {
                (Some(last), _) => sieve.by_last[last].push(name),
                (_, Some(first)) => sieve.by_first[first].push(name),
                _ => sieve.rest.push(name),
            }
        }
        sieve
    }

    pub fn catches(&mut self, path: &str) -> bool {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if self.folder.0 != folder {
            self.folder = (folder.into(), folder.split('/').any(|name| self.catches_name(name)));
        }
        self.folder.1 || self.catches_name(name)
    }

    fn catches_name(&self, name: &str) -> bool {
        let lowered =
            name.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()).then(|| name.to_lowercase());
        let name = lowered.as_deref().unwrap_or(name);
        let (Some(&first), Some(&last)) = (name.as_bytes().first(), name.as_bytes().last()) else { return false };
        let mut patterns =
            self.by_last[usize::from(last)].iter().chain(&self.by_first[usize::from(first)]).chain(&self.rest);
        patterns.any(|pattern| match pattern.strip_prefix('*') {
            Some(end) if !glob::is_pattern(end) => name.ends_with(end),
            _ => glob::matches(pattern, name),
        })
    }
}

#[test]
fn whatever_a_pattern_matches_is_caught() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut join = |parts: &[&str]| {
        (0..random.usize(1..4)).map(|_| parts[random.usize(..parts.len())]).collect::<Vec<_>>().join("/")
    };
    let mut matched = 0;
    for _ in 0..20_000 {
        let pattern = join(&["a", "B", "*", "**", "*.x", "a*", "?", "[A-Z]", "[!a]", "É*", r"\*", "*b*"]);
        let path = join(&["a", "B", "a.x", "Éa", "*", "abc", "Z"]);
        if glob::leading(&pattern, &path).is_some() {
            matched += 1;
            assert!(Sieve::new([pattern.as_str()].into_iter()).catches(&format!("/{path}")), "{pattern} {path}");
        }
    }
    assert!(matched > 1000 && !Sieve::new(["gen/**", "*.lock"].into_iter()).catches("/src/main.rs"));
}
