//! Compiles `programs/*.table` to static data, so that the hook pays nothing to load it.
//!
//! Roles, traits, hazards and handlers become Rust paths: the compiler rejects one that does not exist.
//! `docs/extending.md` describes the format.

use std::collections::BTreeMap;
use std::{env, error::Error, fs, path::Path};

#[derive(Default)]
struct Entry {
    names: Vec<String>,
    style: String,
    means: Vec<String>,
    flags: Vec<String>,
    synonyms: Vec<String>,
    forms: Vec<String>,
    wraps: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut paths = fs::read_dir("programs")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    let (mut entries, mut examples) = (Vec::new(), Vec::new());
    for path in paths {
        // A line that ends in a backslash goes on in the next.
        for line in fs::read_to_string(&path)?.replace("\r\n", "\n").replace(" \\\n", " ").lines().map(str::trim) {
            read(line, &mut entries, &mut examples)
                .map_err(|problem| format!("{}: {problem}: {line}", path.display()))?;
        }
    }
    let (mut code, mut index) = (String::new(), BTreeMap::new());
    for (number, entry) in entries.iter().enumerate() {
        let Entry { style, means, wraps, .. } = entry;
        let [flags, synonyms, forms] = [&entry.flags, &entry.synonyms, &entry.forms].map(|rows| rows.join(","));
        code += &format!(
            "static P{number}: Program = Program {{ style: Style::{style}, wraps: {wraps}, means: &{means:?}, \
             flags: &[{flags}], synonyms: &[{synonyms}], forms: &[{forms}] }};\n"
        );
        if let Some(name) = entry.names.iter().find(|name| index.insert(*name, number).is_some()) {
            return Err(format!("two tables describe {name}").into());
        }
    }
    let rows: String = index.iter().map(|(name, number)| format!("({name:?}, &P{number}),")).collect();
    code += &format!("static PROGRAMS: &[(&str, &Program)] = &[{rows}];\n");
    code += &format!(
        "/// Commands from the tables, and whether the default policy stops each.\npub static EXAMPLES: &[(&str, bool)] = &{examples:?};\n"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("programs.rs"), code)?)
}

fn read(line: &str, entries: &mut Vec<Entry>, examples: &mut Vec<(String, bool)>) -> Result<(), &'static str> {
    let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
    if line.is_empty() || line.starts_with('#') {
        return Ok(());
    } else if keyword == "program" {
        let (names, style) = rest.split_once(" : ").unwrap_or((rest, "plain"));
        entries.push(Entry { names: words(names), style: camel(style), ..Entry::default() });
        return Ok(());
    }
    let entry = entries.last_mut().ok_or("no `program` line comes before")?;
    match (keyword, rest.split_once("->")) {
        ("stops" | "passes", _) => examples.push((rest.trim().into(), keyword == "stops")),
        ("means", _) => entry.means = words(rest),
        ("flags", _) => {
            let (under, flags) = rest.split_once(" : ").unwrap_or(("", rest));
            entry.flags.extend(words(flags).iter().map(|spelling| flag(&words(under), spelling)));
        }
        ("same", Some((when, to))) => {
            entry.synonyms.push(format!("Synonym {{ when: {}, words: &{:?} }}", shape(when), words(to)))
        }
        ("on", Some((when, does))) => {
            entry.wraps |=
                words(does).iter().any(|role| matches!(role.as_str(), "run" | "run-line" | "remote" | "remote-line"));
            entry.forms.push(form(when, does));
        }
        _ => return Err("expected program, means, flags, same … ->, on … ->, stops or passes"),
    }
    Ok(())
}

fn flag(under: &[String], spelling: &str) -> String {
    let (names, takes) = match spelling.split_once('=') {
        None => (spelling, "Nothing".into()),
        Some((names, "?")) => (names, "Attached".into()),
        Some((names, "=")) => (names, "Two".into()),
        Some((names, "")) => (names, "One(Role::Text)".into()),
        Some((names, role)) => (names, format!("One(Role::{})", camel(role))),
    };
    format!("Flag {{ under: &{under:?}, names: &{:?}, takes: Takes::{takes} }}", names.split(',').collect::<Vec<_>>())
}

fn shape(text: &str) -> String {
    let (flags, words): (Vec<_>, Vec<_>) = words(text).into_iter().partition(|word| word.starts_with(['-', '!']));
    format!("Shape {{ words: &{words:?}, flags: &{flags:?} }}")
}

fn form(when: &str, does: &str) -> String {
    let (mut roles, mut traits) = (Vec::new(), Vec::new());
    let (mut repeats, mut hazard, mut handler) = (None, "None".to_owned(), "None".to_owned());
    for word in words(does) {
        if let Some(name) = word.strip_prefix('@') {
            handler = format!("Some(crate::programs::{})", name.replace('-', "_"));
        } else if let Some(name) = word.strip_prefix('+') {
            traits.push(format!("Trait::{}", camel(name)));
        } else if word.starts_with(char::is_uppercase) {
            hazard = format!("Some(Hazard::{word})");
        } else {
            repeats = repeats.or(word.ends_with('*').then_some(roles.len()));
            roles.push(format!("Role::{}", camel(word.trim_end_matches('*'))));
        }
    }
    let (when, roles, traits) = (shape(when), roles.join(","), traits.join(","));
    format!(
        "Form {{ when: {when}, roles: &[{roles}], repeats: {repeats:?}, traits: &[{traits}], hazard: {hazard}, handler: {handler} }}"
    )
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn camel(name: &str) -> String {
    name.split('-')
        .flat_map(|part| part.char_indices().map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c }))
        .collect()
}
