#![cfg(test)]

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use hardrail_journal::{
    Event, Fate, Journal, Position, Record, Verdict, otlp, report,
    stats::stats,
    suggest::{suggest, toml},
    transcript::{self, Item, Rest},
};
use opentelemetry_proto::tonic::{
    collector::logs::v1::ExportLogsServiceRequest, common::v1::any_value::Value, logs::v1::LogRecord,
};
use prost::Message;
use tempfile::TempDir;

fn journal() -> (TempDir, Journal) {
    let state = tempfile::tempdir().unwrap();
    let journal = Journal::under(state.path());
    (state, journal)
}

fn event<'a>(event: Event, id: &'a str, call: &'a str) -> Record<'a> {
    Record { event, layer: "hook".into(), session: "s".into(), id: id.into(), call: call.into(), ..Record::default() }
}

fn decision<'a>(verdict: Verdict, id: &'a str, call: &'a str) -> Record<'a> {
    let effects = vec![format!("run {call}").into()];
    Record { verdict: Some(verdict), action: "run".into(), effects, ..event(Event::Decision, id, call) }
}

fn fill(journal: &Journal, count: usize) {
    (0..count).for_each(|n| journal.append(decision(Verdict::Pass, "", &format!("echo {n}"))).unwrap());
}

fn files(journal: &Journal) -> Vec<PathBuf> {
    let mut files: Vec<_> = journal.folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some());
    files.sort();
    files
}

fn problems(journal: &Journal) -> Vec<String> {
    journal.verify().unwrap().breaks.into_iter().map(|found| found.problem).collect()
}

fn fates(journal: &Journal) -> Vec<(String, Fate)> {
    let mut fates = Vec::new();
    let emit = |call, fate: Option<Fate>| fates.extend(fate.map(|fate| (call, fate)));
    journal.join(&mut Position::default(), |record| record.call.to_string(), emit).unwrap();
    fates
}

#[test]
fn every_kind_of_tampering_is_found_and_stays_found() {
    type Tamper = fn(&mut Vec<String>);
    let cases: [(Tamper, &str); 8] = [
        (|lines| lines[2] = lines[2].replace("echo", "true"), "record 3 was edited"),
        (|lines| lines[4] = lines[4].replace("echo", "a longer call"), "record 5 was edited"),
        (|lines| drop(lines.remove(0)), "record 1 is missing"),
        (|lines| drop(lines.drain(1..3)), "records 2 to 3 are missing"),
        (|lines| lines.swap(1, 2), "record 2 is missing or moved"),
        (|lines| lines.insert(2, lines[1].clone()), "record 2 is out of order"),
        (|lines| drop(lines.pop()), "record 5 is cut off"),
        (|lines| lines[4].truncate(30), "record 5 is cut off"),
    ];
    for (tamper, expected) in cases {
        let (_state, journal) = journal();
        fill(&journal, 5);
        assert!(problems(&journal).is_empty());
        let file = &files(&journal)[0];
        let mut lines = fs::read_to_string(file).unwrap().split_inclusive('\n').map(String::from).collect();
        tamper(&mut lines);
        fs::write(file, lines.concat()).unwrap();
        assert!(problems(&journal)[0].starts_with(expected), "{:?}", problems(&journal));
        fill(&journal, 2);
        assert!(!problems(&journal).is_empty(), "{expected}");
        assert_eq!(journal.verify().unwrap().last, 7);
    }
}

#[test]
fn a_removed_head_is_found_also_after_the_next_append() {
    let (_state, journal) = journal();
    fill(&journal, 3);
    fs::remove_file(journal.folder().join("head")).unwrap();
    assert_eq!(problems(&journal), ["the head is missing or damaged"]);
    fill(&journal, 1);
    assert!(matches!(&problems(&journal)[..], [only] if only.contains("head was missing")));
}

#[test]
fn what_a_killed_writer_leaves_is_no_break() {
    let (_state, journal) = journal();
    fill(&journal, 2);
    let head = journal.folder().join("head");
    let before = fs::read(&head).unwrap();
    fill(&journal, 1);
    fs::write(&head, before).unwrap();
    fs::File::options().append(true).open(&files(&journal)[0]).unwrap().write_all(b"{\"v\":1,\"ti").unwrap();
    assert!(problems(&journal).is_empty());
    fill(&journal, 1);
    let verified = journal.verify().unwrap();
    assert_eq!((verified.records, verified.breaks.len()), (4, 0));
}

#[test]
fn retention_drops_old_files_but_removing_one_is_found() {
    let (_state, mut journal) = journal();
    (journal.retention.file_bytes, journal.retention.total_bytes) = (1000, 5000);
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| fill(&journal, 25)))));
    let verified = journal.verify().unwrap();
    assert_eq!((verified.last, verified.breaks.len()), (200, 0));
    assert!((4000..6500).contains(&journal.size().unwrap()));
    fs::remove_file(&files(&journal)[0]).unwrap();
    assert!(problems(&journal)[0].contains("missing"));

    let next_year = SystemTime::now() + Duration::from_secs(365 * 86400);
    journal.append_at(decision(Verdict::Pass, "", "ls"), next_year).unwrap();
    let verified = journal.verify().unwrap();
    assert_eq!((verified.records, verified.last, verified.breaks.len()), (1, 201, 0));
}

#[test]
fn records_are_private_masked_and_capped() {
    let (_state, journal) = journal();
    let (token, password) = (["ghp", "_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"].concat(), ["hunter", "22"].concat());
    let call = format!("PASSWORD={password} tool {token}");
    let effects = vec![format!("write /tmp/{password}").into()];
    journal.append(Record { detail: token.as_str().into(), effects, ..decision(Verdict::Pass, "", &call) }).unwrap();
    let across_the_cap = format!("{} {token} {}", "é".repeat(4085), "x".repeat(1 << 20));
    journal.append(Record { effects: vec![], ..decision(Verdict::Pass, "", &across_the_cap) }).unwrap();

    let file = &files(&journal)[0];
    let text = fs::read_to_string(file).unwrap();
    assert!(!text.contains(&token[..10]) && !text.contains(&password) && text.len() < 10_000, "{text}");
    assert!(text.contains("tool [masked github-token]") && text.contains("\"cut\":true"));
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(journal.folder()), mode(file)), (0o700, 0o600));
}

#[test]
fn outcomes_are_joined_to_decisions() {
    use {Event::*, Verdict::*};
    let (_state, journal) = journal();
    let records = [
        decision(Pass, "1", "ran"),
        decision(Pass, "2", "failed"),
        event(Failed, "2", "failed"),
        event(Ran, "1", "ran"),
        decision(Deny, "3", "stopped"),
        decision(Pass, "4", "refused"),
        decision(Ask, "5", "approved"),
        event(Ran, "5", "approved"),
        decision(Pass, "6", "declined"),
        event(Prompt, "", "declined"),
        event(Ran, "7", "unguarded"),
        decision(Deny, "8", "unguarded"),
        event(Ran, "8", "unguarded"),
        decision(Pass, "", "ran"),
        decision(Pass, "", "ran"),
        event(Ran, "", "ran"),
        event(Ran, "", "ran"),
        Record { code: "AB".into(), ..decision(Ask, "9", "approved") },
        Record { code: "CD".into(), ..decision(Ask, "10", "declined") },
        Record { subagent: "a".into(), ..decision(Pass, "11", "unknown") },
        Record { layer: "exec".into(), ..decision(Deny, "", "stopped") },
        event(TurnEnd, "", ""),
        Record { code: "AB".into(), ..event(Approval, "", "") },
        event(Ran, "4", "late, and so no alarm"),
    ];
    records.into_iter().for_each(|record| journal.append(record).unwrap());
    let fates = fates(&journal);
    assert_eq!(fates.len(), 14);
    fates.iter().for_each(|(call, fate)| assert_eq!(call, fate.name()));
}

fn answer(journal: &Journal, rule: &str, call: &str, answers: &str) {
    for answer in answers.chars() {
        let verdict = if rule.is_empty() { Verdict::Pass } else { Verdict::Ask };
        journal.append(Record { rule: rule.into(), ..decision(verdict, "", call) }).unwrap();
        journal.append(event(Event::Prompt, "", call)).unwrap();
        journal.append(event(if answer == 'y' { Event::Ran } else { Event::TurnEnd }, "", call)).unwrap();
    }
}

#[test]
fn habits_are_counted_and_become_policy_lines_but_never_for_an_interpreter() {
    let (_state, journal) = journal();
    answer(&journal, "infra/destroy", "terraform destroy", "nnn");
    answer(&journal, "git/skip-hooks", "git commit", "yyyy");
    answer(&journal, "push", "git push origin", "yyy");
    answer(&journal, "push", "git push upstream", "yyn");
    answer(&journal, "remote-code/pipe", "curl get", "yyy");
    answer(&journal, "", "npm run lint", "yyy");
    answer(&journal, "", "cargo build", "yy");
    for anything in
        ["python3.12 tool.py", "bash build.sh", "npx tsc", "uv run pytest", "docker compose exec", "npm run"]
    {
        answer(&journal, "", anything, "yyyyy");
    }
    let expected = r#"[rules.declined]
deny.run = [
    "terraform destroy", # declined 3 times
]

[allow]
run = [
    "npm run lint", # approved 3 times
]

[builtin]
off = [
    "git/skip-hooks", # approved 4 times
]

[rules.push]
except.run = [
    "git push origin", # approved 3 times
]
"#;
    assert_eq!(toml(&suggest(&journal, |_| true).unwrap()), expected);
    let stats = stats(&journal, &["push", "idle"], |_| true).unwrap();
    assert_eq!((stats.rules[0].rule.as_str(), stats.rules[0].asked, stats.rules[0].approved), ("push", 6, 5));
    assert_eq!(stats.never_fired, ["idle"]);
    assert_eq!(stats.always_approved, ["git/skip-hooks", "remote-code/pipe"]);
}

#[test]
fn markup_in_a_call_does_not_reach_the_page() {
    let (_state, journal) = journal();
    journal.append(decision(Verdict::Deny, "", "</script><img src=x onerror=alert(1)>\x1b[2J")).unwrap();
    let page = report::html(&journal, &[], |_| true).unwrap();
    assert!(page.contains("img src=x") && !page.contains("<img") && !page.contains('\x1b'));
}

#[test]
fn export_decodes_with_the_official_types_and_resumes() {
    let (_state, mut journal) = journal();
    journal.retention.file_bytes = 100_000;
    let export = |cursor: &mut otlp::Cursor| {
        let (mut batches, mut logs) = (0, Vec::<LogRecord>::new());
        while let Some(batch) = otlp::batch(&journal, cursor, &[("service.name", "hardrail")]).unwrap() {
            let mut resource = ExportLogsServiceRequest::decode(&batch.request[..]).unwrap().resource_logs.remove(0);
            assert_eq!(resource.resource.unwrap().attributes[0].key, "service.name");
            logs.append(&mut resource.scope_logs[0].log_records);
            (batches, *cursor) = (batches + 1, batch.cursor);
        }
        (batches, logs)
    };
    let mut cursor = otlp::Cursor::default();
    fill(&journal, 4000);
    let (batches, logs) = export(&mut cursor);
    assert_eq!((batches, logs.len()), (2, 4000));

    journal.append(decision(Verdict::Deny, "", "terraform destroy")).unwrap();
    let [log] = &export(&mut cursor).1[..] else { panic!("one new record") };
    let attribute = |key| log.attributes.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.clone()?.value);
    assert_eq!(log.body.clone().unwrap().value, Some(Value::StringValue("terraform destroy".into())));
    assert_eq!(attribute("hardrail.seq"), Some(Value::IntValue(4001)));
    assert_eq!(attribute("hardrail.verdict"), Some(Value::StringValue("deny".into())));
    assert_eq!((log.severity_text.as_str(), log.event_name.as_str()), ("WARN", "hardrail.decision"));
    assert!(log.time_unix_nano > 1_700_000_000 * 1_000_000_000);

    fs::remove_dir_all(journal.folder()).unwrap();
    fill(&journal, 3);
    assert_eq!(export(&mut cursor).1.len(), 3, "a journal that starts afresh is sent from its beginning");
}

#[test]
fn transcripts_of_three_agents_are_read_and_bad_lines_counted() {
    let text = r#"{"type":"assistant","cwd":"/a","sessionId":"s","message":{"content":[{"type":"text"},{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}
{"type":"attachment","attachment":{"type":"hook_non_blocking_error","command":"guard.sh"}}
{"type":"session_meta","payload":{"id":"c","cwd":"/b"}}
{"type":"response_item","payload":{"type":"function_call","name":"exec_command","arguments":"{\"cmd\":\"ls\"}"}}
{"type":"gemini","timestamp":"t","toolCalls":[{"id":"1","name":"read_file","args":{"file_path":"f"}}]}
{"type":"gemini","timestamp":"t","toolCalls":[{"id":"1","name":"read_file","args":{"file_path":"f"}}]}
{"what":"else"}
{"type":"assistant","mess"#;
    let (mut calls, mut rest) = (Vec::new(), Rest::default());
    let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    transcript::read(saved_on_windows.as_bytes(), &mut rest, |item| {
        let Item::Call(call) = item else { panic!("no journal") };
        calls.push(format!("{} {} {} {}", call.agent, call.cwd, call.tool, call.input));
    })
    .unwrap();
    let expected = [
        r#"claude /a Bash {"command":"ls"}"#,
        r#"codex /b exec_command {"cmd":"ls"}"#,
        r#"gemini /b read_file {"file_path":"f"}"#,
    ];
    assert_eq!(calls, expected);
    assert_eq!((rest.unreadable, rest.hook_crashes["guard.sh"]), (2, 1));
}
