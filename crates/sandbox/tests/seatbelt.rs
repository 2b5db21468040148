//! The Seatbelt profile as text, and the canary against stand-ins for `sandbox-exec`.

use std::{fs, os::unix::fs::PermissionsExt};

use hardrail_sandbox::seatbelt::{Clause, Kind, Profile, canary};

#[test]
fn the_profile_is_as_recorded() {
    let clause = |kind, paths: &[&str], except: &[&str]| {
        let [paths, except] = [paths, except].map(|globs| globs.iter().map(|glob| (*glob).to_owned()).collect());
        Clause { kind, paths, except }
    };
    let clauses = vec![
        clause(Kind::AllowWrite, &["/app", "/\")) (allow default) \\\\"], &[]),
        clause(Kind::AllowWrite, &[], &[]),
        clause(Kind::DenyWrite, &["/app/**/*.lock", "/app/v[!0-4]?"], &[]),
        clause(Kind::DenyRead, &["/app/data"], &["/app/data/a.csv"]),
        clause(Kind::AllowSockets, &["/app"], &[]),
        clause(Kind::Pin, &["/app/.git"], &[]),
    ];
    let (profile, file) =
        (Profile { clauses, ports: vec![5432] }.to_string(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/profile.sb"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(file, &profile).unwrap();
    }
    assert_eq!(profile, fs::read_to_string(file).unwrap(), "UPDATE_SNAPSHOTS=1 records it again");
}

#[test]
fn the_canary_wants_one_write_to_fail_and_the_other_to_succeed() {
    let folder = tempfile::tempdir().unwrap();
    let [launcher, granted, forbidden] = ["launcher", "granted", "forbidden"].map(|name| folder.path().join(name));
    for (script, complaint) in [
        (r#"shift 2; exec "$@""#, Some("a forbidden write succeeded")),
        ("echo unbound variable >&2; exit 65", Some("a granted write failed: unbound variable")),
        (r#"echo > "$7""#, None),
    ] {
        fs::write(&launcher, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
        let said = canary(&launcher, "profile.sb".as_ref(), &granted, &forbidden).err().map(|error| error.to_string());
        assert_eq!(
            said.as_ref().map(|said| complaint.is_some_and(|it| said.ends_with(it))),
            complaint.map(|_| true),
            "{said:?}"
        );
        assert!(!granted.exists() && !forbidden.exists());
    }
}
