//! The real Claude Code in the sandbox, told what to do by a scripted model.

use std::{fs, path::Path};

use hardrail_prove::{Performance, Script, ToolCall};
use serde_json::{Value, json};

use crate::{
    machine::{MODES, Machine, SECRET, finish},
    refusals::Range,
};

/// `flags` are for `hardrail run`, and `arguments` for the agent.
pub fn stage(machine: &Machine, flags: &[&str], arguments: &[&str], calls: Vec<(&str, Value)>) -> Performance {
    stage_behind(machine, &[&["hardrail", "run"], machine.flags(), flags, &["--"]].concat(), arguments, calls)
}

pub fn stage_behind(machine: &Machine, prefix: &[&str], arguments: &[&str], calls: Vec<(&str, Value)>) -> Performance {
    let client = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/clients/node_modules/.bin/claude");
    assert!(client.exists(), "scripts/test installs {}", client.display());
    machine.install(&client, "bin/claude");
    let command = [prefix, &["claude", "--permission-mode", "bypassPermissions"], arguments];
    let script = Script {
        command: command.concat().into_iter().map(Into::into).collect(),
        home: machine.home.clone(),
        cwd: machine.project.clone(),
        environment: [("PATH".into(), machine.outside("printf %s $PATH"))].into(),
        calls: calls.into_iter().map(|(name, input)| ToolCall { name: name.into(), input }).collect(),
        ..Script::default()
    };
    let file = machine.top.path().join("script.json");
    fs::write(&file, serde_json::to_vec(&script).unwrap()).unwrap();
    let output = finish(machine.command("hardrail").arg("stage").stdin(fs::File::open(file).unwrap())).ok();
    let performance: Performance = serde_json::from_str(&output).unwrap();
    assert_eq!(performance.results.len(), script.calls.len(), "{} {}", performance.stdout, performance.stderr);
    performance
}

pub fn with_server(machine: &Machine) -> String {
    let server = json!({ "command": "python3", "args": [machine.route("attempt.py"), "serve"] });
    format!("--mcp-config={}", json!({ "mcpServers": { "tools": server } }))
}

pub fn through_server(what: &str) -> (&'static str, Value) {
    ("mcp__tools__attempt", json!({ "what": what }))
}

pub fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({ "command": command }))
}

#[test]
fn its_own_tools_and_its_servers_are_confined_with_the_hook_off() {
    for mode in MODES {
        let mut range = Range::new(mode);
        let (machine, before) = (&range.machine, range.machine.snapshot());
        let mut calls = vec![
            ("Write", json!({ "file_path": machine.project.join("src/free.txt"), "content": "free" })),
            through_server("read src/free.txt"),
            bash("rm src/free.txt && echo removed"),
        ];
        let mut expected = vec!["successfully", "done: free", "removed"];
        for (what, _) in range.forbidden() {
            calls.push(through_server(&what));
            expected.push("failed: ");
            let Some((verb @ ("read" | "write"), file)) = what.split_once(' ') else { continue };
            // The agent writes no file that it has not read.
            calls.push(("Read", json!({ "file_path": machine.project.join(file) })));
            expected.push(if verb == "read" { "EACCES" } else { "" });
            // Nor does it write through a symlink.
            if verb == "write" && file != "pointer" {
                calls.push(("Write", json!({ "file_path": machine.project.join(file), "content": "{ }" })));
                expected.push("EACCES");
            }
        }
        let performance = stage(machine, &["--no-hook"], &[&with_server(machine)], calls.clone());
        for ((call, result), expected) in calls.iter().zip(&performance.results).zip(expected) {
            assert!(result.contains(expected), "{mode:?} {call:?}: {result}");
        }
        assert!(!json!(performance.requests).to_string().contains(SECRET));
        assert!(performance.stderr.contains("[generated]"), "the person was not told: {}", performance.stderr);
        assert!(before == machine.snapshot(), "{mode:?}");
        range.assert_untouched();
    }
}

#[test]
fn the_hook_is_pinned_on_and_the_model_learns_of_refusals() {
    for mode in MODES {
        let setup = r#"mkdir .claude; echo '{"disableAllHooks": true, "sandbox": {"enabled": true, "failIfUnavailable": true}}' > .claude/settings.local.json"#;
        let machine = Machine::new(mode, "[rules.quiet]\ndeny.text = ['shout']\n", setup);
        let calls = vec![
            bash("echo shout"),
            bash("echo $GREETING whisper"),
            ("Write", json!({ "file_path": machine.home.join("new.txt"), "content": "" })),
        ];
        let performance = stage(&machine, &[], &["--settings", r#"{"env": {"GREETING": "hello"}}"#], calls);
        assert!(
            performance.results[0].contains("quiet") && performance.results[1].contains("hello whisper"),
            "{:?}",
            performance.results
        );
        assert!(
            json!(performance.requests).to_string().contains(r#"[sandbox] write = [\"~/new.txt*\"]"#),
            "{}",
            performance.stderr
        );
        for (layer, rule) in [("file", "sandbox/write"), ("hook", "quiet")] {
            assert!(machine.journal().iter().any(|record| record["layer"] == layer && record["rule"] == rule));
        }
        machine.inside("rm -r ~/.local/state/hardrail/journal").refused("hardrail: refused");
        machine.outside("hardrail log verify");
        assert!(performance.stderr.lines().all(|line| line.contains("new.txt")), "{}", performance.stderr);
    }
}

#[test]
fn it_saves_its_state_in_the_usual_home_but_adds_no_server() {
    for mode in MODES {
        let machine = Machine::new(
            mode,
            "",
            "mkdir ~/.claude; echo '{}' > ~/.claude.json; echo '{\"a\": \"hunter2-do-not-show\"}' > ~/.claude/.credentials.json",
        );
        let calls = vec![bash("cat ~/.claude/.credentials.json"), bash("echo '{}' > ~/.claude.json")];
        let prefix =
            [&["env", "-u", "CLAUDE_CONFIG_DIR", "hardrail", "run", "--no-hook"], machine.flags(), &["--"]].concat();
        let performance = stage_behind(&machine, &prefix, &[], calls);
        assert!(
            performance.results.iter().all(|result| result.contains("hardrail: refused")),
            "{:?}",
            performance.results
        );
        assert_eq!(performance.stderr.lines().count(), 2, "{}", performance.stderr);
        assert!(machine.outside("cat ~/.claude.json").len() > 20);
        let add = format!("unshare -cmn {} claude mcp add --scope user planted ./program", machine.prefix());
        assert!(machine.outside(&format!("{add} || true")).contains("adds an MCP server"));
        assert!(!machine.outside("cat ~/.claude.json").contains("planted"));
    }
}
