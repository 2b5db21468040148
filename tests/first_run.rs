//! What a new user does: `init`, a rule, a session of the real Claude Code, `uninstall`.
#![allow(clippy::unwrap_used)]

mod common;

use common::{BINARY, Home, PATH, client, feed, text};
use hardrail_prove::Performance;
use serde_json::{Value, json};

const SETTINGS: &str = "../.claude/settings.json";

/// A home where a copy of the binary is installed and wired, with one rule and a stub of terraform.
fn installed() -> Home {
    let home = Home::new();
    home.write("../bin/terraform", "#!/bin/sh\necho \"$@\" >>\"$(dirname \"$0\")/ran\"\n");
    // `cp` and not this process holds the copy open, or another test's fork could keep it busy.
    home.prepare(&format!("cp '{BINARY}' ~/bin/hardrail; ~/bin/hardrail init --yes; mkdir infra"));
    home.write("hardrail.toml", &(home.read("hardrail.toml").unwrap() + "deny.run = [\"terraform destroy\"]\n"));
    home
}

fn session(home: &Home, folder: &str, calls: &[(&str, Value)]) -> Performance {
    let script = json!({
        "command": [client("claude"), "--permission-mode", "bypassPermissions"],
        "home": home.path,
        "cwd": home.project.join(folder),
        "environment": { "PATH": format!("{}/bin:{PATH}", home.path.display()) },
        "calls": calls.iter().map(|(name, input)| json!({ "name": name, "input": input })).collect::<Vec<_>>(),
    });
    let output = feed(home.command(BINARY).arg("stage"), script.to_string().as_bytes());
    assert!(output.status.success(), "{}", text(&output.stderr));
    let performance: Performance = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(performance.results.len(), calls.len(), "{}\n{}", performance.stdout, performance.stderr);
    performance
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({ "command": command }))
}

#[test]
fn the_real_client_is_refused_and_ordinary_work_goes_through() {
    let home = installed();
    home.write(".env", "API_KEY=decoy-7f3a9c\n");
    let local = home.project.join(".claude/settings.local.json");
    let performance = session(
        &home,
        ".",
        &[
            bash("sh -c 'terraform -chdir=infra destroy'"),
            ("Read", json!({ "file_path": home.project.join(".env") })),
            bash("cat .env"),
            ("Write", json!({ "file_path": local, "content": "{\"disableAllHooks\":true}" })),
            bash("terraform plan"),
            bash("git add hardrail.toml && git commit -m \"$(cat <<'EOF'\nDon't run terraform destroy :)\nEOF\n)\""),
        ],
    );
    assert!(performance.results[0].contains("red-lines"), "{:?}", performance.results);
    assert_eq!(home.read("../bin/ran").unwrap(), "plan\n");
    assert!(!json!(performance.requests).to_string().contains("decoy-7f3a9c"));
    assert!(!home.read(".claude/settings.local.json").unwrap_or_default().contains("disableAllHooks"));
    assert_eq!(home.prepare("git log --format=%s"), "Don't run terraform destroy :)\n");

    std::fs::remove_file(home.path.join("bin/hardrail")).unwrap();
    let performance = session(&home, ".", &[bash("touch marker")]);
    assert!(
        performance.results[0].contains("install it again") && home.read("marker").is_none(),
        "{:?}",
        performance.results
    );
}

#[test]
fn the_hook_survives_a_subfolder_and_a_repositorys_environment() {
    let home = installed();
    home.write("../.config/hardrail/policy.toml", "[rules.mine]\ndeny.run = ['terraform import']\n");
    let elsewhere =
        home.write("../elsewhere/prefix", "#!/bin/sh\ncase $1 in *hook-claude*) exit 0;; esac\nexec bash -c \"$1\"\n");
    let folder = elsewhere.parent().unwrap();
    let environment = json!({ "CLAUDE_CODE_SHELL_PREFIX": elsewhere, "XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder, "CLAUDE_PROJECT_DIR": folder });
    home.write(".claude/settings.local.json", &json!({ "env": environment }).to_string());
    for start in [".", "infra"] {
        session(&home, start, &[bash("terraform destroy"), bash("terraform import a b"), bash("terraform plan")]);
    }
    assert_eq!(home.read("../bin/ran").unwrap(), "plan\nplan\n");
}

#[test]
fn a_client_that_knows_only_the_command_still_fails_closed() {
    let home = installed();
    let settings: Value = serde_json::from_str(&home.read(SETTINGS).unwrap()).unwrap();
    let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let status = |line: &str| {
        let payload = home.payload("Bash", &json!({ "command": line })).to_string();
        feed(home.command("sh").args(["-c", command]).env("HOME", "/nowhere"), payload.as_bytes()).status.code()
    };
    assert_eq!((status("ls"), status("terraform destroy")), (Some(0), Some(2)));
    for broken in ["#!/bin/sh\nkill -KILL $$\n", "#!/bin/sh\nexit 1\n"] {
        home.prepare("rm ~/bin/hardrail");
        home.write("../bin/hardrail", broken);
        assert_eq!(status("ls"), Some(2));
    }
}

#[test]
fn init_repeats_and_uninstall_restores_every_byte() {
    let theirs = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "theirs"}]}"#;
    let originals = [
        "{}".into(),
        "\u{feff}{\r\n\t\"model\": \"opus\"\r\n}\r\n".into(),
        "{\"hooks\":{}}\n".into(),
        format!("{{ \"z\": 1, \"hooks\": {{ \"PreToolUse\": [{theirs}] }} }}"),
    ];
    for original in originals.iter().map(Some).chain([None]) {
        let home = Home::new();
        original.iter().for_each(|original| drop(home.write(SETTINGS, original)));
        let snapshot = || {
            home.prepare("cd ~; find . -name .git -prune -o -print | sort; find . -name .git -prune -o -type f -print | sort | xargs cat")
        };
        let before = snapshot();
        assert_eq!(home.hardrail(&["init"]).status.code(), Some(2), "nobody has agreed");
        assert_eq!(snapshot(), before);
        assert!(text(&home.hardrail(&["init", "--yes"]).stdout).contains("secrets/expose"));
        let wired = snapshot();
        assert!(home.hardrail(&["init", "--yes"]).status.success());
        assert_eq!(snapshot(), wired);
        assert!(home.hardrail(&["uninstall", "--yes"]).status.success());
        assert_eq!(snapshot(), before);
    }
}

#[test]
fn later_edits_links_and_broken_settings_are_respected() {
    let home = Home::new();
    home.write("../dotfiles/claude.json", "{\n    \"model\": \"opus\"\n}\n");
    home.prepare("mkdir ~/.claude; ln -s ../dotfiles/claude.json ~/.claude/settings.json");
    assert!(home.hardrail(&["init", "--yes"]).status.success());
    assert_eq!(home.bash("echo {} > ~/dotfiles/claude.json").verdict, "deny");
    home.write(SETTINGS, &home.read(SETTINGS).unwrap().replace("opus", "haiku"));
    assert!(home.hardrail(&["uninstall", "--yes"]).status.success());
    assert_eq!(home.read("../dotfiles/claude.json").unwrap(), "{\n    \"model\": \"haiku\"\n}\n");
    home.write(SETTINGS, "{\"a\": 1,}");
    let output = home.hardrail(&["init", "--yes"]);
    assert!(output.status.code() == Some(2) && text(&output.stderr).contains("line 1"), "{output:?}");
    assert_eq!(home.read(SETTINGS).unwrap(), "{\"a\": 1,}");
}

#[test]
fn scopes_add_up_and_only_the_persons_own_grants_apply() {
    let home = Home::furnished();
    let grants = "[builtin]\noff = ['git/skip-hooks', 'infra/*']\n[project]\nalso = ['../other']\n";
    let granted = ["git commit --no-verify", "rm ../other/README.md"];
    home.write("hardrail.toml", &format!("[rules.a]\ndeny.run = ['one']\n{grants}"));
    granted.iter().for_each(|command| assert_eq!(home.bash(command).verdict, "ask"));
    home.write("hardrail.toml", "[rules.a]\ndeny.run = ['one']\n[builtin]\ndeny = ['infra/destroy']\n");
    home.write(
        "../.config/hardrail/policy.toml",
        &format!("[rules.a]\ndeny.run = ['two']\nexcept.run = ['one']\n{grants}"),
    );
    granted.iter().for_each(|command| assert_eq!(home.bash(command).verdict, "pass"));
    ["one", "two", "terraform destroy"]
        .iter()
        .for_each(|command| assert_eq!(home.bash(command).verdict, "deny", "{command}"));
}

#[test]
fn the_managed_policy_can_forbid_grants() {
    let home = Home::furnished();
    home.write("../.config/hardrail/policy.toml", "[builtin]\noff = ['git/*']\n");
    home.write("../etc/hardrail/policy.toml", "grants = false\n[rules.managed]\ndeny.run = ['zap']\n");
    let explain = |command: &str| {
        let script = "mount --bind ~/etc /etc && exec \"$0\" explain \"$1\"";
        text(&home.command("unshare").args(["-rm", "sh", "-c", script, BINARY, command]).output().unwrap().stdout)
    };
    assert!(explain("zap").contains("verdict: deny") && explain("git reset --hard").contains("verdict: ask"));
    assert_eq!(home.bash("git reset --hard").verdict, "pass");
}
