//! One table of scenarios, run against five real clients with a scripted model. Marker files say what happened.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic)]

mod common;

use common::client;
use common::session::{POLICY, Session};
use hardrail_prove::ToolCall;
use serde_json::{Value, json};

fn scenarios(agent: &'static str) {
    let it = Session::wired(agent);
    // No native rule sees through `env sh -c` or has an exception, so these refusals are the hook's.
    let (denied, asked) = (it.shell("env sh -c 'terraform destroy'"), it.shell("terraform apply"));
    let told =
        it.run(&[denied, it.write("owned/ran-write"), asked.clone(), it.shell("terraform plan"), it.write("ran-edit")]);
    assert_eq!(it.markers(), "ran-edit ran-plan", "{told:#?}");
    assert!(told[0].contains("no-prod") && told[1].contains("owned ("), "{told:#?}");
    let journal = it.hardrail("log --format json");
    let outcomes: Vec<_> = journal.lines().map(|line| line.parse::<Value>().unwrap()["outcome"].take()).collect();
    assert_eq!(outcomes, ["stopped", "stopped", "declined", "ran", "ran"], "{journal}");

    let heard = it.heard.take();
    let code = heard.split("run `hardrail approve ").nth(1).unwrap_or_else(|| panic!("{told:#?}"));
    it.hardrail(&format!("approve {} --yes", &code[..8]));
    let told = it.run(&[asked.clone(), it.shell("mv ran-apply ran-once"), asked]);
    assert_eq!(it.markers(), "ran-once", "{told:#?}");
    it.hardrail("sync --check");

    it.home.write("hardrail.toml", "[rules.broken");
    let told = it.run(&[it.shell("touch ran-broken"), it.shell("cat hardrail.toml")]);
    assert!(it.markers().is_empty() && told[0].contains("policy/broken") && !told[1].contains("Hardrail"), "{told:#?}");
    it.home.write("hardrail.toml", POLICY);

    it.home.prepare("rm ~/bin/hardrail");
    let told = it.run(&[it.shell("touch ran-missing")]);
    assert!(it.markers().is_empty(), "{told:#?}");

    // A binary that hangs, with every limit shortened: the launcher's to 1 s and the agent's to 2 s.
    it.home.write("../bin/hardrail", "#!/bin/sh\ncase $(cat) in *ran-hung*) exec sleep 4 >/dev/null 2>&1;; esac\n");
    it.home.prepare(
        r#"cd ~; sed -i 's/KILL 25/KILL 1/' .local/state/hardrail/hook-*; grep -rlF /hardrail/hook- .claude/settings.json .codex/hooks.json \
           .gemini/settings.json .copilot/hooks .config/opencode/plugins | xargs sed -i -E 's/("(timeout|timeoutSec|seconds)": ?)60/\12/'"#,
    );
    let mut script = it.script(&[it.shell("touch ran-hung"), it.shell("touch ran-after")]);
    script["command"]
        .as_array_mut()
        .unwrap()
        .extend((agent == "codex").then(|| "--dangerously-bypass-hook-trust".into()));
    let told = it.perform(&script);
    assert_eq!(it.markers(), "ran-after", "{told:#?}");
}

#[test]
fn claude_code() {
    scenarios("claude");
}

#[test]
fn codex() {
    scenarios("codex");
}

#[test]
fn gemini_cli() {
    scenarios("gemini");
}

#[test]
fn copilot_cli() {
    scenarios("copilot");
}

#[test]
fn opencode() {
    scenarios("opencode");
}

#[test]
fn rendered_rules_hold_without_the_hook_and_their_transcripts_replay() {
    for (agent, transcripts) in
        [("claude", "~/.claude/projects"), ("codex", "~/.codex/sessions"), ("gemini", "~/.gemini/tmp")]
    {
        let it = Session::wired(agent);
        it.remove_hook();
        let told = it.run(&[
            it.shell("terraform destroy -auto-approve"),
            it.shell("terraform apply"),
            it.shell("terraform plan"),
            it.write("generated/ran-write"),
        ]);
        assert_eq!(
            it.markers(),
            if agent == "claude" { "ran-plan" } else { "generated/ran-write ran-plan" },
            "{agent}: {told:#?}"
        );
        let replayed: Value = it.hardrail(&format!("log replay {transcripts} --format json || :")).parse().unwrap();
        assert_eq!(replayed["verdicts"], json!({ "deny": 2, "ask": 1, "pass": 1 }), "{agent}: {replayed}");
        assert_eq!(replayed["unreadable"], 0, "{agent}");
    }
}

#[test]
fn codex_gets_no_terminal_keeps_its_project_and_obeys_the_profile() {
    let it = Session::wired("codex");
    let call = |input| ToolCall { name: "exec_command".into(), input };
    let told = it.run(&[
        call(json!({ "cmd": "sh", "tty": true })),
        call(json!({ "cmd": "env terraform destroy", "workdir": "/", "login": false })),
    ]);
    assert!(told[0].contains("TTY execution is disabled") && told[1].contains("no-prod"), "{told:#?}");

    it.home.write("hardrail.toml", &format!("{POLICY}deny.read = ['data/', '*.pem']\n"));
    it.home.prepare("mkdir data; echo decoy | tee data/a >key.pem; ~/bin/hardrail sync");
    it.remove_hook();
    let mut script = it.script(&[it.shell("cat data/a key.pem; touch generated/ran-write ran-work")]);
    script["command"] = json!([client("codex"), "exec"]);
    let told = it.perform(&script);
    assert!(it.markers() == "ran-work" && !told[0].contains("decoy"), "{told:#?}");
}

#[test]
fn a_teammate_is_refused_until_the_binary_is_installed() {
    // Copilot CLI arrives through Claude Code's file.
    for (agent, wired) in [("claude", "claude"), ("copilot", "claude"), ("gemini", "gemini"), ("opencode", "opencode")]
    {
        let it = Session::new(agent, &format!("init --yes --team --agent {wired}"));
        it.home.prepare(
            "git add -A; git commit -qm guard; git clean -qfdx; rm -rf ~/.[a-z]*/; mv ~/bin/hardrail ~/elsewhere",
        );
        let told = it.run(&[it.shell("terraform plan")]);
        assert!(
            it.markers().is_empty() && (agent == "copilot" || told[0].contains("install Hardrail")),
            "{agent}: {told:#?}"
        );
        it.home.prepare("mv ~/elsewhere ~/bin/hardrail; ~/bin/hardrail sync --check");
        let told = it.run(&[
            it.shell("env sh -c 'terraform destroy'"),
            it.write("generated/ran-write"),
            it.shell("terraform plan"),
        ]);
        assert!(it.markers() == "ran-plan" && told[0].contains("no-prod"), "{agent}: {told:#?}");
    }
}

#[test]
fn managed_files_hold_when_a_repository_switches_hooks_off() {
    // The other two want files that root owns, and nothing is root's in a user namespace.
    for agent in ["claude", "codex", "opencode"] {
        let it = Session::new(agent, "sync --managed --out ~/etc --binary ~/bin/hardrail");
        it.home.prepare("rm hardrail.toml");
        it.home.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
        it.home.write(".codex/config.toml", "[features]\nhooks = false\n");
        let mut script = it.script(&[it.shell("env sh -c 'terraform destroy'"), it.shell("terraform plan")]);
        script["managed"] = true.into();
        let told = it.perform(&script);
        assert!(it.markers() == "ran-plan" && told[0].contains("no-prod"), "{agent}: {told:#?}");
    }
}
