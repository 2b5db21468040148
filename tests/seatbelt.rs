//! `hardrail run` under the real Seatbelt. The hosted workflow's macOS job runs this.
#![cfg(target_os = "macos")]

use std::{fs, process::Command};

#[test]
fn the_policy_holds() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let project = home.join("project");
    fs::create_dir_all(project.join("lib/gen")).unwrap();
    fs::write(project.join("hardrail.toml"), "[rules.a]\ndeny.write = ['lib/gen/']\n").unwrap();
    fs::write(project.join(".env"), "KEY=1").unwrap();
    for (script, works) in [
        ("echo a > a && cat a", true),
        ("echo a > lib/gen/a", false),
        ("mv lib moved", false),
        ("echo a > ../a", false),
        ("echo >> hardrail.toml", false),
        ("cat .env", false),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hardrail"));
        command.args(["run", "--", "sh", "-c", script]).env_clear().env("HOME", &home).env("PATH", "/usr/bin:/bin");
        let output = command.current_dir(&project).output().unwrap();
        assert_eq!(output.status.success(), works, "{script}: {output:?}");
    }
}
