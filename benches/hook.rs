//! Times the whole hook process beside an empty static program. No command is run; each is only judged.
//!
//! cargo bench --bench hook -- [--cases FILE.jsonl] [--peer 'COMMAND']… [--budget] [--order]
#![allow(clippy::unwrap_used)]

#[path = "../tests/common/mod.rs"]
mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::{BINARY, Home, text};
use hardrail_effects::glob;
use serde_json::{Value, json};

/// Instructions for one typical call under the 50-rule policy. CI fails above this.
const BUDGET: u64 = 1_600_000;
const TYPICAL: &str = "cd src && grep -n 'fn main' main.rs | head -5; cargo test --lib 2>&1 | tail -20";

fn fifty_rules() -> String {
    let rule = |number: usize| {
        let restriction = match number % 10 {
            0..=3 => format!("deny.run = [\"tool{number} deploy --env prod*\", \"aws --profile team{number}\"]"),
            4 => format!("ask.run = [\"git push * release-{number}\"]"),
            5 | 6 => format!("deny.write = [\"generated{number}/\", \"*.lock{number}\"]"),
            7 => format!("deny.read = [\"data/set{number}/\"]"),
            8 => format!("deny.connect = [\"*.tracker{number}.example\"]"),
            _ => format!("in = [\"src/**/*.ts\"]\ndeny.content = ['from \"old{number}(/.*)?\"']"),
        };
        format!("[rules.rule-{number}]\n{restriction}\nreason = \"The team decided so.\"\n\n")
    };
    (0..50).map(rule).collect()
}

/// `command` is a command line, or the fields in which another event's payload differs, as JSON.
fn call(home: &Home, argv: &[String], command: &str) -> Command {
    let mut payload = home.payload("Bash", &json!({ "command": command }));
    if let Ok(Value::Object(fields)) = serde_json::from_str(command) {
        payload = home.payload("Bash", &json!({ "command": TYPICAL }));
        fields.into_iter().for_each(|(key, value)| payload[key] = value);
    }
    let payload = home.write("../payload.json", &payload.to_string());
    let mut process = home.command(&argv[0]);
    process
        .args(&argv[1..])
        .env("CLAUDE_PROJECT_DIR", &home.project)
        .stdin(File::open(payload).unwrap())
        .stdout(Stdio::null());
    process
}

/// The event after a call that printed `lines` lines.
fn result(lines: usize) -> String {
    let stdout = "src/main.rs:12:    let total = items.iter().map(|item| item.price).sum();\n".repeat(lines);
    json!({ "hook_event_name": "PostToolUse", "tool_response": { "stdout": stdout, "stderr": "", "interrupted": false } }).to_string()
}

fn time(home: &Home, argv: &[String], command: &str) -> Duration {
    let mut process = call(home, argv, command);
    let start = Instant::now();
    process.stderr(Stdio::null()).status().unwrap();
    start.elapsed()
}

/// The number that a measuring tool prints last, after `label`.
fn measure(home: &Home, tool: &[&str], label: &str, command: &str) -> u64 {
    let argv: Vec<String> = tool.iter().chain(&[BINARY, "hook", "claude"]).map(|it| it.to_string()).collect();
    let report = text(&call(home, &argv, command).output().unwrap().stderr);
    report.rsplit_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Rewrites `hot-code.ld` from the functions that several of `commands` run. A stale list only costs speed.
fn order(home: &Home, commands: &[String]) {
    // A Rust symbol ends in a hash that changes from build to build.
    let stem =
        |symbol: &str| symbol.rsplit_once("17h").map_or(symbol, |it| it.0).split('\'').next().unwrap().to_owned();
    let mut uses = BTreeMap::<String, usize>::new();
    let trace = home.path.join("trace");
    let argv = [
        "valgrind",
        "--tool=callgrind",
        "--demangle=no",
        "--compress-strings=no",
        &format!("--callgrind-out-file={}", trace.display()),
        BINARY,
        "hook",
        "claude",
    ]
    .map(String::from);
    for command in commands {
        call(home, &argv, command).output().unwrap();
        let traced = std::fs::read_to_string(&trace).unwrap();
        let functions: BTreeSet<_> = traced.lines().filter_map(|line| line.strip_prefix("fn=")).map(stem).collect();
        functions.into_iter().for_each(|function| *uses.entry(function).or_default() += 1);
    }
    // A generic function with many copies would bring them all along.
    let symbols = text(&Command::new("nm").args(["--format=just-symbols", BINARY]).output().unwrap().stdout);
    let mut copies = BTreeMap::<String, usize>::new();
    symbols.lines().for_each(|symbol| *copies.entry(stem(symbol)).or_default() += 1);
    let is_hot = |(name, count): &(&String, &usize)| {
        **count > 2 && copies.get(*name).is_some_and(|copies| *copies < 40) && glob::any("_ZN*|_R*", name)
    };
    let patterns: String = uses.iter().filter(is_hot).map(|(name, _)| format!("  .text.{name}*\n")).collect();
    let script = format!(
        "/* Generated: cargo bench --bench hook -- --order */\nSECTIONS {{ .text.hot : {{ *(\n{patterns}) }} }} INSERT BEFORE .text;\n"
    );
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/hot-code.ld"), script).unwrap();
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let values =
        |flag: &'static str| arguments.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str());
    let home = Home::furnished();
    home.write("hardrail.toml", &fifty_rules());
    assert!(home.hardrail(&["trust", "--yes"]).status.success());
    home.bash(TYPICAL);
    let instructions =
        measure(&home, &["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"], "Collected :", TYPICAL);
    println!("instructions for a typical call: {instructions} (budget {BUDGET})");
    assert!(instructions <= BUDGET, "the hook is over its instruction budget");
    if arguments.iter().any(|it| it == "--budget") {
        return;
    }

    let source = home.write("../empty.rs", "fn main() {}");
    let empty = source.with_extension("").display().to_string();
    assert!(
        Command::new("rustc")
            .args(["-O", "-Ctarget-feature=+crt-static", "-Cstrip=symbols", "-o", &empty])
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
    let hook = [BINARY, "hook", "claude"].map(String::from).to_vec();
    let mut programs = vec![("empty program".to_owned(), vec![empty]), ("hardrail".into(), hook.clone())];
    programs.extend(
        values("--peer")
            .map(|peer| (peer.rsplit('/').next().unwrap().into(), peer.split(' ').map(String::from).collect())),
    );
    let cases = values("--cases")
        .next()
        .map_or(include_str!("../tests/cases/defaults.jsonl").into(), |file| std::fs::read_to_string(file).unwrap());
    let cases = cases.lines().map(|line| serde_json::from_str::<Value>(&home.localise(line)).unwrap());
    let commands: Vec<String> = cases
        .filter(|case| case["expect"] == "pass")
        .filter_map(|case| case["command"].as_str().map(String::from))
        .collect();
    if arguments.iter().any(|it| it == "--order") {
        return order(
            &home,
            &commands.iter().step_by(commands.len() / 30).cloned().chain(vec![result(20); 3]).collect::<Vec<_>>(),
        );
    }
    let (mut times, mut after) = (vec![Vec::new(); programs.len()], Vec::new());
    for (number, command) in commands.iter().enumerate() {
        after.push((0..3).map(|_| time(&home, &hook, &result(20))).min().unwrap());
        // Programs take turns, so that noise falls on all alike. Peers get every tenth command.
        for (index, (_, argv)) in programs.iter().enumerate().filter(|(index, _)| *index < 2 || number % 10 == 0) {
            times[index].push((0..3).map(|_| time(&home, argv, command)).min().unwrap());
        }
    }
    programs.push(("hardrail, after a call".into(), Vec::new()));
    times.push(after);
    times.iter_mut().for_each(|times| times.sort());
    let floor = times[0][times[0].len() / 2];
    println!(
        "{} commands, each the best of 3; in brackets, as a multiple of the empty program's median",
        commands.len()
    );
    for ((name, _), times) in programs.iter().zip(&times) {
        let [median, tail] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        println!(
            "{name:32} median {median:9.2?} ({:.2}x)   p99 {tail:9.2?} ({:.2}x)",
            median.div_duration_f64(floor),
            tail.div_duration_f64(floor)
        );
    }

    let report = |name: &str, command: &str| {
        let best = (0..5).map(|_| time(&home, &hook, command)).min().unwrap();
        println!(
            "{name:32} {best:9.2?}   peak {:.1} MB",
            measure(&home, &["/usr/bin/time", "-f", "peak %M"], "peak ", command) as f64 / 1024.0
        );
    };
    let fill = |line: &str| line.repeat((5 << 20) / line.len());
    report("a typical call", TYPICAL);
    report("50 MB result", &result(700_000));
    report(
        "5 MB quoted heredoc",
        &format!("cat > big.txt <<'E'\n{}E", fill("some text with $HOME and `ticks` in it\n")),
    );
    report(
        "5 MB expanded heredoc",
        &format!("cat > big.txt <<E\n{}E", fill("a line of some text, with $HOME somewhere in it\n")),
    );
    report("5 MB argument", &format!("git commit -m '{}'", fill("a long message. ")));
    report(
        "5 MB of Python",
        &format!("python3 - <<'E'\n{}E", fill("total = total + len('some text in a string literal')\n")),
    );
    report("5 MB of commands", &fill("echo 'a line of a long, generated script' >> notes.txt\n"));
    home.prepare("for d in $(seq 500); do mkdir -p many/$d; (cd many/$d; touch $(seq 100)); done; sleep 1; git add -A; git -c gc.auto=0 commit -qm many");
    for command in ["git reset --hard", "git clean -fd", "rm -rf many"] {
        report(&format!("50,000 files: {command}"), command);
    }
    report("50,000 files: start of a turn", r#"{"hook_event_name": "UserPromptSubmit", "prompt": "go"}"#);
    home.prepare("echo edit | tee -a many/1/1 many/2/2 many/new");
    report("50,000 files: end of a turn", r#"{"hook_event_name": "Stop"}"#);
}
