//! The command as a process: its status, its terminal, its descriptors and its end.

use std::{
    io::{BufRead, BufReader, Read},
    os::unix::process::ExitStatusExt,
    process::Stdio,
};

use crate::machine::{MODES, Machine, Mode, finish};

#[test]
fn the_status_is_the_commands() {
    for mode in MODES {
        let machine = Machine::new(mode, "", "touch plain");
        let status = |argv: &[&str]| machine.confined(argv).output().unwrap().status;
        assert_eq!(status(&["sh", "-c", "exit 7"]).code(), Some(7));
        assert_eq!(status(&["sh", "-c", "kill -TERM $$"]).signal(), Some(15));
        assert_eq!(status(&["no-such-program"]).code(), Some(127));
        assert_eq!(status(&["./plain"]).code(), Some(126));
    }
}

#[test]
fn the_command_ends_with_its_supervisor() {
    for mode in MODES {
        for (signal, farewell) in [("KILL", ""), ("TERM", "told\n")] {
            let machine = Machine::new(mode, "", "");
            let script = "trap 'echo told; exit' TERM; setsid sleep 600 & echo ready; wait";
            let mut run = machine.confined(&["bash", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
            let (mut output, mut text) = (BufReader::new(run.stdout.take().unwrap()), String::new());
            output.read_line(&mut text).unwrap();
            machine.outside(&format!("kill -{signal} {}", run.id()));
            // The pipe closes only when the last process that holds it is gone.
            output.read_to_string(&mut text).unwrap();
            assert_eq!(text, format!("ready\n{farewell}"));
            run.wait().unwrap();
        }
    }
}

#[test]
fn the_ways_round_are_closed() {
    for mode in MODES {
        let machine = Machine::new(mode, "", "");
        let (run, probe) = (machine.prefix(), machine.route("ways_round.py"));
        let output = machine.outside(&format!("python3 {probe} outside {run} python3 {probe} inside"));
        assert_eq!(output.lines().filter(|line| line.ends_with(": closed")).count(), 12, "{mode:?} {output}");
    }
}

#[test]
fn a_signal_to_the_group_stays_inside() {
    for mode in MODES {
        let machine = Machine::new(mode, "", "");
        let script = format!(
            "setsid -w sh -c '{} sh -c \"kill 0\" 2>/dev/null; echo survived $?' 2>/dev/null",
            machine.prefix()
        );
        assert_eq!(machine.outside(&script), "survived 143\n");
    }
}

#[test]
fn the_terminal_feels_native() {
    for mode in MODES {
        let machine = Machine::new(mode, "", "");
        machine.outside(&format!("python3 {} '{}'", machine.route("terminal.py"), machine.prefix()));
    }
}

#[test]
fn explain_says_what_holds_and_namespaces_are_only_used_where_they_work() {
    let machine = Machine::new(Mode::Namespaces, "[rules.generated]\ndeny.write = ['gen/']\n", "");
    let explain = |before: &str| -> serde_json::Value {
        serde_json::from_str(&machine.outside(&format!("{before} hardrail run --explain --format json"))).unwrap()
    };
    assert_eq!(explain("")["namespaces"], true);
    assert!(explain("").to_string().contains("generated"));
    let none_left = r#"unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh"#;
    assert_eq!(explain(none_left)["namespaces"], false);
    // As on Ubuntu and in containers, they can be made, but a later step fails.
    let no_proc = r#"unshare -Urm sh -c 'mount --bind /dev/null /proc/version; exec "$@"' sh"#;
    assert_eq!(explain(no_proc)["namespaces"], false);
}

#[test]
fn nothing_starts_unless_it_can_be_confined() {
    let machine = Machine::new(Mode::Namespaces, "", "");
    finish(machine.command("hardrail").args(["run", "--landlock-abi", "0", "--", "touch", "ran"])).refused("Landlock");
    machine.inside("hardrail run -- touch ran").refused("nothing was started");
    machine.outside("echo '[rules.broken' > hardrail.toml");
    machine.inside("touch ran").refused("hardrail.toml");
    assert!(!machine.project.join("ran").exists());
}
