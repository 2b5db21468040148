//! The journal, through the real hook and `hardrail log`.
#![allow(clippy::unwrap_used)]

mod common;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::{collections::BTreeSet, net::TcpListener, thread, time::Duration};

use common::{BINARY, Home, feed, text};
use serde_json::{Value, json};

fn log(home: &Home, arguments: &[&str]) -> String {
    text(&home.hardrail(&[&["log"], arguments].concat()).stdout)
}

fn report(home: &Home, arguments: &[&str]) -> Value {
    log(home, &[arguments, &["--format", "json"]].concat()).parse().unwrap()
}

fn send(home: &Home, event: &str, id: &str, command: &str) {
    let mut payload = home.payload("Bash", &json!({ "command": command }));
    (payload["hook_event_name"], payload["tool_use_id"]) = (event.into(), id.into());
    home.judge(&payload);
}

#[test]
fn hooks_that_write_at_once_and_are_killed_lose_nothing() {
    let home = Home::new();
    let writer = |seed: u64| {
        let (mut dice, mut acknowledged) = (fastrand::Rng::with_seed(seed), Vec::new());
        for number in 0..30 {
            let command = format!("echo {seed}-{number} {}", "x".repeat(dice.usize(..6000)));
            let mut hook = home.hook().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            hook.stdin
                .take()
                .unwrap()
                .write_all(home.payload("Bash", &json!({ "command": command })).to_string().as_bytes())
                .unwrap();
            if dice.bool() {
                thread::sleep(Duration::from_micros(dice.u64(..20_000)));
                hook.kill().unwrap();
            }
            let output = hook.wait_with_output().unwrap();
            assert_eq!(text(&output.stdout), "");
            acknowledged.extend(output.status.success().then_some(command));
        }
        acknowledged
    };
    let acknowledged: BTreeSet<_> = thread::scope(|scope| {
        let writers: Vec<_> = (0..32).map(|seed| scope.spawn(move || writer(seed))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let listed = log(&home, &["--format", "json"]);
    let recorded =
        listed.lines().map(|line| line.parse::<Value>().unwrap()["call"].as_str().unwrap().to_owned()).collect();
    assert!((300..960).contains(&acknowledged.len()) && acknowledged.is_subset(&recorded), "{}", acknowledged.len());
    assert!(home.hardrail(&["log", "verify"]).status.success());
    home.prepare(
        "sed -i '$d' ~/.local/state/hardrail/journal/*.jsonl; sed -i '$d' ~/.local/state/hardrail/journal/*.jsonl",
    );
    assert_eq!(home.hardrail(&["log", "verify"]).status.code(), Some(1));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_reported_damages_nothing_and_refuses_if_a_record_is_required() {
    let home = Home::new();
    home.write(
        "../call.json",
        &home.payload("Bash", &json!({ "command": format!("echo {}", "x".repeat(700)) })).to_string(),
    );
    let script = r#"mkdir ~/.local; mount -t tmpfs -o size=32k tmpfs ~/.local; hook() { "$0" hook claude <~/call.json; }
        while [ -z "$(hook)" ]; do n=$((n + 1)); done
        hook; "$0" log verify | grep "whole: $n records"
        printf '[journal]\nrequired = true' >hardrail.toml; hook || echo "status $?"
        mount -o remount,size=1m ~/.local; hook; "$0" log verify; [ $("$0" log --verdict pass | wc -l) = $((n + 1)) ]"#;
    let output = home.command("unshare").args(["-rm", "sh", "-ec", script, BINARY]).output().unwrap();
    let said = text(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(
        said.starts_with("{\"systemMessage\"") && said.contains("No space left") && said.contains("status 2"),
        "{said}"
    );
}

#[test]
fn markup_stays_text_and_a_token_is_nowhere() {
    let home = Home::new();
    home.write("hardrail.toml", "[rules.a]\nask.run = ['zap']");
    let (token, password) = (["ghp", "_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"].concat(), ["hunter", "22"].concat());
    let command = format!(
        "PASSWORD={password}; zap $PASSWORD {token} '<script>alert(1)</script>\x1b]0;x\x07\u{9b}2J' >/tmp/$PASSWORD"
    );
    for event in ["PreToolUse", "PostToolUse", "PostToolUseFailure"] {
        let mut payload = home.payload("Bash", &json!({ "command": command }));
        (payload["hook_event_name"], payload["session_id"]) = (event.into(), "\x1b[31m".into());
        feed(home.command(BINARY).args(["hook", "codex"]), payload.to_string().as_bytes());
    }
    let outputs = [
        &[][..],
        &["--format", "json"],
        &["stats"],
        &["suggest"],
        &["replay"],
        &["replay", "--format", "json"],
        &["report"],
    ]
    .map(|arguments| log(&home, arguments));
    let waiting = text(&home.hardrail(&["approve"]).stdout);
    let on_disk = home.prepare("find ~/.local -type f | xargs cat");
    for output in outputs.iter().chain([&waiting, &on_disk]) {
        assert!(!output.contains(&token) && !output.contains(&password) && !output.contains('\x1b'), "{output}");
    }
    assert!(outputs[..6].iter().all(|output| !output.contains('\u{9b}')));
    assert!(outputs[0].contains("<script>alert(1)</script>\\u{1b}]0") && !outputs[6].contains("<script>alert"));
}

#[test]
fn outcomes_become_statistics_and_suggestions_that_load() {
    let home = Home::new();
    home.write("hardrail.toml", "[rules.idle]\ndeny.run = ['zap']");
    for round in 0..3 {
        let id = |name| format!("{name}{round}");
        send(&home, "PreToolUse", &id("a"), "cd infra && terraform destroy");
        send(&home, "PreToolUse", &id("b"), "git commit --no-verify -m x");
        send(&home, "PostToolUse", &id("b"), "git commit --no-verify -m x");
        for (name, command) in [("c", "cargo test --lib | tail"), ("d", "python3 manage.py")] {
            ["PreToolUse", "PermissionRequest", "PostToolUse"]
                .iter()
                .for_each(|event| send(&home, event, &id(name), command));
        }
        send(&home, "Stop", "", "");
    }
    send(&home, "PostToolUse", "e", "sneaked");
    feed(&mut home.hook(), b"not json");

    let stats = report(&home, &["stats"]);
    assert_eq!(stats["outcomes"], json!({ "approved": 9, "declined": 3, "unguarded": 1 }));
    assert_eq!(stats["always_approved"], json!(["git/skip-hooks"]));
    assert!(stats["never_fired"][0] == "idle" && stats["errors"].as_object().unwrap().len() == 1, "{stats}");
    assert!(log(&home, &["--outcome", "unguarded"]).trim().ends_with("sneaked"));
    assert_eq!(log(&home, &["--rule", "infra/*", "--since", "1h", "--here", "-n", "2"]).lines().count(), 2);
    assert_eq!(log(&home, &["--until", "2020-01-01"]), "");

    let draft = log(&home, &["suggest"]);
    assert!(draft.contains("\"cargo test\"") && !draft.contains("python"), "{draft}");
    home.write("draft.toml", &draft);
    assert_eq!(report(&home, &["replay"])["changed"], 0);
    let replayed = report(&home, &["replay", "--policy", "draft.toml"]);
    assert_eq!((&replayed["changed"], &replayed["verdicts"]), (&json!(6), &json!({ "deny": 3, "pass": 9 })), "{draft}");
}

#[test]
fn follow_prints_what_is_written_later() {
    let home = Home::new();
    home.bash("echo first");
    let mut follower = home.command(BINARY).args(["log", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().ends_with("echo first"));
    home.bash("echo second");
    assert!(lines.next().unwrap().ends_with("echo second"));
    drop(lines);
    home.bash("echo third");
    assert!(follower.wait().unwrap().success(), "a closed pipe is no error");
}

#[test]
fn export_retries_and_resumes_where_the_collector_failed() {
    let home = Home::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let collector = thread::spawn(move || {
        [503, 200, 401, 200].map(|status| {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map(|line| line.unwrap().to_lowercase())
                .take_while(|line| !line.is_empty())
                .collect();
            let mut body =
                vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            write!(
                stream.get_mut(),
                "HTTP/1.1 {status} x\r\nconnection: close\r\nretry-after: 0\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
            assert!(head[0].starts_with("post /v1/logs ") && head.contains(&"x-team: a b".into()), "{head:?}");
            ["echo one", "echo two"].map(|call| text(&body).contains(call))
        })
    });
    let export = || {
        home.command(BINARY)
            .args(["log", "export", "--endpoint", &endpoint])
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
            .output()
            .unwrap()
            .status
            .code()
    };
    home.bash("echo one");
    assert_eq!(export(), Some(0));
    home.bash("echo two");
    assert_eq!([export(), export(), export()], [Some(2), Some(0), Some(0)]);
    assert_eq!(collector.join().unwrap(), [[true, false], [true, false], [false, true], [false, true]]);
}
