//! Real bash runs generated scripts of harmless stubs. Every stub that ran must be among the effects.
#![allow(clippy::unwrap_used)]

mod common;

use common::{Home, PATH, text};
use serde_json::Value;

/// `§` is a command, and `¶` a command in single quotes.
const SHAPES: &[&str] = &[
    "§; §",
    "§ && §",
    "§ || §",
    "! § || §",
    "§ | §",
    "§\n§",
    "§ & wait",
    "( § )",
    "{ §; }",
    "time §",
    "if §; then §; else §; fi",
    "if ! §; then §; elif §; then §; fi",
    "for i in 1 2; do §; done",
    "for ((i = 0; i < 1; i++)); do §; done",
    "while §; do §; break; done",
    "until §; do §; break; done",
    "case a in b) §;; a|c) §;& d) §;; esac",
    "case $(§) in *) §;; esac",
    "f#() { §; }; f#",
    "function f# { §; return; §; }; f# && §",
    ": $( § )",
    ": \"a $( § ) b\"",
    ": ${u#:-$( § )}",
    ": \"${u#:-\"$( § )\"}\"",
    ": $(( $( § ) + 1 ))",
    "v=$( § )",
    "a=(x $( § ))",
    "export v=\"$( § )\"",
    "[[ -n $( § ) ]] || §",
    "[ \"$( § )\" = x ] || §",
    "cat <( § )",
    ": > /dev/null$( § )",
    "cat <<< \"$( § )\"",
    "{ cat <<E#\n$( §\n)\nE#\n}",
    "{ cat <<'E#'\ntext ) '\nE#\n§; }",
    "eval ¶",
    "bash -c ¶",
    "sh=bash; $sh -ec ¶",
    "env A=1 nice timeout 9 bash -c ¶",
    "echo ¶ | bash",
    "bash <<< ¶",
    "source <(echo ¶)",
    "(trap ¶ EXIT; §)",
    "printf '%s\\n' ¶ > s#.sh; bash s#.sh",
    "c=¶; eval \"$c\"",
    "printf -v c %s ¶; eval \"$c\"",
    "(set -- ¶; eval \"$1\")",
    "echo x | xargs bash -c ¶",
    "find . -maxdepth 0 -exec bash -c ¶ \\;",
    "n=1; if [ $n = 2 ]; then §; else §; fi",
    "cd nowhere 2>/dev/null || §",
    "echo a | while read -r l; do §; done",
    "n=0; while [ $n -lt 1 ]; do §; n=$((n + 1)); done; §",
];

/// Ways to spell `stub #`.
const SPELLINGS: &[&str] = &[
    "stub #",
    "st\\ub #",
    "'st'\"ub\" #",
    "$'\\x73tub' #",
    "./bin/stub #",
    "A=1 stub #",
    "command stub #",
    "{stub,#}",
    "s\\\ntub #",
    "2>&1 stub #",
    "{ w=stub; $w #; }",
    "{ w=(stub #); \"${w[@]}\"; }",
    "{ w=xstub; ${w##x} #; }",
    "{ w='stub #'; $w; }",
    "$(echo stub) #",
    "`echo stub` #",
    "{ w=stub; r=w; ${!r} #; }",
    "(w=stub; declare -n r=w; $r #)",
    "{ read -r w <<< stub; $w #; }",
    "echo # | xargs stub",
    "${none:-stub} #",
    "./bin/stu? #",
    "{ g() { \"$@\"; }; g stub #; }",
    "{ w=STUB; ${w,,} #; }",
    "{ w=st; w+=ub; $w #; }",
    "(exec stub #)",
    "stub${IFS}#",
];

fn generate(random: &mut fastrand::Rng, depth: u32, counter: &mut u32) -> String {
    *counter += 1;
    let choices = if depth == 0 { SPELLINGS } else { SHAPES };
    let shape = choices[random.usize(..choices.len())]
        .replace("##", "\u{1}")
        .replace('#', &counter.to_string())
        .replace('\u{1}', "#");
    let mut inner = || {
        let depth = random.u32(..depth);
        generate(random, depth, counter)
    };
    let pieces = shape.chars().map(|character| match character {
        '§' => format!("{{ {}\n}}", inner()),
        '¶' => hardrail_shell::quote(&inner()),
        other => other.to_string(),
    });
    pieces.collect()
}

#[test]
fn every_stub_that_bash_runs_is_among_the_effects() {
    let home = Home::new();
    // Odd stubs fail, so that both sides of conditions are taken.
    home.write("bin/stub", "#!/bin/sh\necho \"$1\" >>\"$HOME/ran\"\nexit $(($1 % 2))\n");
    let (mut random, mut total) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..400 {
        let script = generate(&mut random, 3, &mut 0);
        let report: Value =
            serde_json::from_slice(&home.hardrail(&["explain", "--format", "json", "--", &script]).stdout).unwrap();
        let effects: Vec<_> = report["effects"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        home.write("../ran", "");
        let path = format!("{}/bin:{PATH}", home.project.display());
        let output = home.command("bash").args(["-c", &script]).env("PATH", path).output().unwrap();
        for number in home.read("../ran").unwrap().lines() {
            total += 1;
            let found =
                effects.iter().any(|effect| effect.starts_with("run ") && effect.ends_with(&format!("stub {number}")));
            assert!(found, "stub {number} ran unseen in:\n{script}\n{effects:#?}\n{}", text(&output.stderr));
        }
        home.prepare("rm -f s*.sh");
    }
    assert!(total > 600, "only {total} stubs ran");
}

#[test]
fn every_hidden_marker_is_refused() {
    let home = Home::new();
    home.write("hardrail.toml", "[rules.marker]\ndeny.run = ['MARK']\n");
    // Bash runs nothing here: one is rejected whole, and the other defines a function that is never called.
    let inert = ["echo $(MARK; if)", "f() { :; } > $(MARK)"];
    for text in include_str!("cases/shell-hidden-commands.txt").split("\n%%\n").filter(|text| !inert.contains(text)) {
        assert_eq!(home.bash(text).verdict, "deny", "{text}");
    }
}
