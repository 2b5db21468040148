//! `observed.jsonl` holds what the real client decided, driven by a scripted model.
#![cfg(test)]

use std::path::{Path, PathBuf};

use hardrail_permissions::{Client, Rule, Scope, Settings, Source};
use serde_json::{Value, from_value};

const LINKS: [(&str, &str); 3] = [
    ("/home/dev/app/link", "/home/dev/app/.env"),
    ("/home/dev/app/out_link", "/home/dev/notes/n"),
    ("/home/dev/app/lockdir", "/home/dev/app/locked"),
];

fn resolve(path: &Path) -> PathBuf {
    let target = LINKS.iter().find_map(|(link, target)| Some(Path::new(target).join(path.strip_prefix(link).ok()?)));
    target.map_or_else(|| path.into(), |target| target.components().collect())
}

fn source(scope: &str, settings: &Value) -> Source {
    let scope = from_value(scope.into()).unwrap();
    let path = if scope == Scope::User { "/home/dev/.claude/settings.json" } else { "/elsewhere/settings.json" };
    Source { scope, path: path.into(), settings: Settings::parse(&settings.to_string()).unwrap() }
}

fn client(sources: &[Source]) -> Client<'_> {
    let (home, project) = (Path::new("/home/dev"), Path::new("/home/dev/app"));
    Client { sources, home, project, trusted: true, mode: None, resolve: &resolve }
}

#[test]
fn the_model_agrees_with_the_real_client() {
    let rows: Vec<Value> = include_str!("observed.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let mut wrong = Vec::new();
    for row in &rows {
        let mut sources = vec![source(row["scope"].as_str().unwrap(), &row["settings"])];
        sources
            .extend(row["other_settings"].as_object().into_iter().flatten().map(|(scope, other)| source(scope, other)));
        let mode = from_value(row["mode"].clone()).unwrap();
        let client = Client { trusted: row["trusted"] != false, mode, ..client(&sources) };
        let ruling = client.decide(row["tool"].as_str().unwrap(), &row["input"]);
        if row["observed"] != ruling.answer.to_string() {
            wrong.push(format!("{ruling:?} for {row}"));
        }
    }
    assert!(wrong.is_empty() && rows.len() == 246, "{}", wrong.join("\n"));
}

#[test]
fn a_trailing_comma_or_a_wrong_type_voids_a_file_and_an_unknown_key_does_not() {
    let hook = |extra| format!(r#"{{"hooks":{{"PreToolUse":[{{"hooks":[{{"type":"command",{extra}}}]}}]}}}}"#);
    for void in [
        r#"{"model":"m",}"#,
        r#"{"permissions":{"deny":"Bash"}}"#,
        &hook(r#""timeout":"9""#),
        &hook(r#""onFailure":"x""#),
    ] {
        assert!(Settings::parse(void).is_err(), "{void}");
    }
    assert!(Settings::parse("\u{feff}{\"unheardOf\":1,\"permissions\":{\"deny\":[\"Bash(\"]}}").is_ok());
}

#[test]
fn only_a_managed_switch_stops_managed_hooks() {
    let off = serde_json::json!({"disableAllHooks": true});
    let stopped =
        |sources: &[Source]| [Scope::User, Scope::Managed].map(|scope| client(sources).hooks_disabled(scope).is_some());
    assert_eq!(stopped(&[source("local", &off)]), [true, false]);
    assert_eq!(stopped(&[source("managed", &off)]), [true, true]);
    assert_eq!(
        stopped(&[source("local", &off), source("flag", &serde_json::json!({"disableAllHooks": false}))]),
        [false; 2]
    );
}

#[test]
fn rules_that_silently_match_nothing_have_a_flaw() {
    let flawed = |text| Rule::parse(text).unwrap().flaw().is_some();
    assert!(
        ["Write(src/**)", "Read(/home/dev/x)", "Read($HOME/x)", "Edit({a,b})", "Read(../x)"].into_iter().all(flawed)
    );
    assert!(!["Edit(/src/**)", "Read(//home/dev/x)", "Bash(git push:*)", "Write"].into_iter().any(flawed));
}
