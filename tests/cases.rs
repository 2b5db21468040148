//! Labelled calls, and the examples of the rules and the tables, through the real hook. None is ever run.
#![allow(clippy::unwrap_used)]

mod common;

use common::{Home, text};
use hardrail_policy::builtin::RULES;
use serde_json::{Value, json};

/// What is wrong with the hook's answer to a case, if anything.
fn fault(home: &Home, line: &str) -> Option<String> {
    let case: Value = serde_json::from_str(&home.localise(line)).unwrap();
    let mut files = case["files"].as_object().cloned().unwrap_or_default();
    files.extend(case.get("policy").map(|policy| ("hardrail.toml".into(), policy.clone())));
    let earlier: Vec<_> = files.keys().map(|name| (home.project.join(name), home.read(name))).collect();
    files.iter().for_each(|(name, content)| drop(home.write(name, content.as_str().unwrap())));
    let input = case.get("input").cloned().unwrap_or(json!({ "command": case["command"] }));
    let mut payload = home.payload(case["tool"].as_str().unwrap_or("Bash"), &input);
    ["cwd", "agent_type"].iter().filter(|key| case.get(key).is_some()).for_each(|key| payload[key] = case[key].clone());
    let answer = home.judge(&payload);
    for (path, content) in earlier {
        content.map_or_else(|| std::fs::remove_file(&path), |content| std::fs::write(&path, content)).unwrap();
        path.ancestors().skip(1).find(|folder| std::fs::remove_dir(folder).is_err());
    }
    let holds = case["expect"] == answer.verdict || (case["expect"] == "stop" && answer.verdict != "pass");
    (!holds).then(|| format!("{line}\n  got {}: {}", answer.verdict, answer.message))
}

fn check(cases: &str) {
    let home = Home::furnished();
    let faults: Vec<_> = cases.lines().filter_map(|line| fault(&home, line)).collect();
    assert!(cases.lines().count() > 30 && faults.is_empty(), "{} wrong:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn built_in_packs() {
    check(include_str!("cases/defaults.jsonl"));
}

#[test]
fn peoples_rules() {
    check(include_str!("cases/policy.jsonl"));
}

#[test]
fn more_spellings_and_neighbours() {
    check(include_str!("cases/spellings.jsonl"));
}

#[test]
fn public_reports() {
    check(include_str!("cases/reports.jsonl"));
}

#[test]
fn the_program_tables_examples() {
    let case = |&(command, stops): &(&str, bool)| {
        json!({ "command": command, "expect": if stops { "stop" } else { "pass" } }).to_string() + "\n"
    };
    check(&hardrail_effects::EXAMPLES.iter().map(case).collect::<String>());
}

#[test]
fn each_rule_stops_its_examples_and_passes_the_safer_way() {
    let home = Home::furnished();
    for rule in RULES {
        for command in rule.stops {
            let report: Value =
                serde_json::from_slice(&home.hardrail(&["explain", "--format", "json", command]).stdout).unwrap();
            let names_it = report["findings"].as_array().unwrap().iter().any(|finding| finding["rule"] == rule.id);
            assert!(names_it && report["verdict"] == json!(rule.verdict), "{}: {command}: {report:#}", rule.id);
        }
        assert!(!rule.passes.is_empty() && !rule.stops.is_empty(), "{} lacks examples", rule.id);
        for command in rule.passes {
            let answer = home.bash(command);
            assert_eq!(answer.verdict, "pass", "{}: {command}: {}", rule.id, answer.message);
        }
    }
}

#[test]
fn the_rule_reference_is_current() {
    let generated = text(&Home::new().hardrail(&["rules", "--format", "markdown"]).stdout);
    assert!(generated == include_str!("../docs/rules.md"), "run: hardrail rules --format markdown > docs/rules.md");
}

#[test]
fn wrapping_a_command_never_loosens_its_verdict() {
    let wrappers: [fn(&str) -> String; 9] = [
        |it| format!("sh -c {}", hardrail_shell::quote(it)),
        |it| format!("eval {}", hardrail_shell::quote(it)),
        |it| format!("sudo -u dev env A=1 timeout 5 bash -lc {}", hardrail_shell::quote(it)),
        |it| format!("printf '%s\\n' {} | bash", hardrail_shell::quote(it)),
        |it| format!("(\n{it}\n)"),
        |it| format!("wrapped() {{\n{it}\n}}; wrapped"),
        |it| format!("if probe; then :; else\n{it}\nfi"),
        |it| format!("for once in 1; do\n{it}\ndone"),
        |it| format!("\"$UNKNOWN\"; {it}"),
    ];
    let (home, mut random) = (Home::furnished(), fastrand::Rng::with_seed(3));
    for rule in RULES.iter().filter(|rule| rule.pack() != "unclear") {
        for command in rule.stops.iter().flat_map(|command| [command; 3]) {
            let wrapped = (0..random.usize(1..4))
                .fold(command.to_string(), |it, _| wrappers[random.usize(..wrappers.len())](&it));
            let verdict = home.bash(&wrapped).verdict;
            assert!(verdict == "deny" || verdict == rule.verdict.to_string(), "{verdict}: {wrapped}");
        }
    }
}
