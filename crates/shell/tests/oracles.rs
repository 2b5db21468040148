//! The parser beside `bash -n` and `shfmt --to-json`. Neither runs the text.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::io::Write;
use std::process::{Command as Process, Output, Stdio};

use hardrail_shell::*;
use serde_json::Value;

fn samples() -> Vec<String> {
    let files = [
        include_str!("../../../tests/cases/shell-agent-style.txt"),
        include_str!("../../../tests/cases/shell-hidden-commands.txt"),
    ];
    files.iter().flat_map(|file| file.split("\n%%\n")).map(str::to_owned).collect()
}

fn oracle(argv: &[&str], text: &str) -> Output {
    let mut process = Process::new(argv[0]);
    process.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process.spawn().expect("scripts/test installs the oracles");
    // An oracle may stop reading at the first error.
    child.stdin.take().unwrap().write_all(text.as_bytes()).ok();
    child.wait_with_output().unwrap()
}

fn bash_accepts(text: &str) -> bool {
    let output = oracle(&["bash", "-O", "extglob", "-n"], text);
    output.status.success() && String::from_utf8_lossy(&output.stderr).lines().all(|line| line.contains("warning"))
}

/// The names of the commands in a tree, and whether any of it is unreadable.
#[derive(Default)]
struct Names {
    found: Vec<String>,
    unreadable: bool,
}

impl Names {
    fn of(text: &str) -> Names {
        let mut names = Names::default();
        names.script(&parse(&Arena::new(), text));
        names
    }

    fn script(&mut self, script: &Script) {
        self.unreadable |= script.error.is_some();
        self.list(script.list);
    }

    fn list(&mut self, list: List) {
        let commands = list.iter().flat_map(|chain| chain.pipelines).flat_map(|pipeline| pipeline.commands);
        commands.for_each(|command| self.command(command));
    }

    fn command(&mut self, command: &Command) {
        command.redirects.iter().for_each(|redirect| self.words(&[redirect.target.get()]));
        let (words, lists) = match command.kind {
            Kind::Simple(simple) => {
                self.found.extend(simple.words.first().and_then(Word::literal));
                let mut words = simple.words.to_vec();
                for assignment in simple.assignments.iter().chain(simple.declared) {
                    words.extend(assignment.index);
                    match assignment.value {
                        Assigned::Scalar(word) => words.push(word),
                        Assigned::Array(items) => words.extend(items),
                    }
                }
                (words, vec![])
            }
            Kind::Group(list) | Kind::Subshell(list) => (vec![], vec![list]),
            Kind::If { branches, otherwise } => {
                (vec![], branches.iter().flat_map(|&(test, body)| [test, body]).chain([otherwise]).collect())
            }
            Kind::While { condition, body, .. } => (vec![], vec![condition, body]),
            Kind::For { items, body, .. } => (items.unwrap_or_default().to_vec(), vec![body]),
            Kind::Count { header, body } => (vec![header], vec![body]),
            Kind::Case { subject, arms } => (
                arms.iter().flat_map(|arm| arm.patterns).copied().chain([subject]).collect(),
                arms.iter().map(|arm| arm.body).collect(),
            ),
            Kind::Function { body, .. } => return self.command(body),
            Kind::Test(words) => (words.to_vec(), vec![]),
            Kind::Arithmetic(word) => (vec![word], vec![]),
        };
        self.words(&words);
        lists.into_iter().for_each(|list| self.list(list));
    }

    fn words(&mut self, words: &[Word]) {
        for part in words.iter().flat_map(|word| word.parts) {
            match part.piece {
                Piece::Text(_) => {}
                Piece::Parameter(it) => self.words(&[it.index.unwrap_or_default(), it.operand, it.replacement]),
                Piece::Command(script) => self.script(script),
                Piece::ReadProcess(list) | Piece::WriteProcess(list) => self.list(list),
                Piece::Arithmetic(word) => self.words(&[*word]),
            }
        }
    }
}

fn shfmt_names(node: &Value, names: &mut Vec<String>) {
    if node["Type"] == "CallExpr"
        && let Some([part]) = node["Args"][0]["Parts"].as_array().map(Vec::as_slice)
        && let Some(name) = part["Value"].as_str().filter(|name| is_name(name))
    {
        names.push(name.into());
    }
    match node {
        Value::Array(items) => items.iter().for_each(|item| shfmt_names(item, names)),
        Value::Object(fields) => fields.values().for_each(|field| shfmt_names(field, names)),
        _ => {}
    }
}

#[test]
fn accepts_exactly_the_samples_that_bash_accepts() {
    for text in samples() {
        assert_eq!(parse(&Arena::new(), &text).error.is_none(), bash_accepts(&text), "{text}");
    }
}

#[test]
fn finds_every_marker_that_bash_could_reach() {
    let marked: Vec<_> = samples().into_iter().filter(|text| text.contains("MARK") && bash_accepts(text)).collect();
    assert!(marked.len() > 85);
    for text in marked {
        assert!(Names::of(&text).found.contains(&"MARK".into()), "{text}");
    }
}

#[test]
fn mutations_lose_no_command_that_shfmt_sees() {
    let (samples, mut random) = (samples(), fastrand::Rng::with_seed(1));
    let insertions = [" ", "\n", ";", "'", "\"", "`", "$(", ")", "(", "{ ", "}", "\\", "#", "|", "&", "<", ">", "$"];
    let (mut compared, mut refused) = (0, 0);
    for round in 0..1200 {
        let mut text = samples[round % samples.len()].clone();
        if round >= samples.len() {
            let at = text.floor_char_boundary(random.usize(..=text.len()));
            text.insert_str(at, insertions[random.usize(..insertions.len())]);
        }
        let ours = Names::of(&text);
        let tree = oracle(&["shfmt", "--to-json", "-ln", "bash"], &text);
        if !tree.status.success() || !bash_accepts(&text) {
            continue;
        }
        let mut theirs = Vec::new();
        shfmt_names(&serde_json::from_slice(&tree.stdout).unwrap(), &mut theirs);
        compared += 1;
        refused += usize::from(ours.unreadable);
        assert!(ours.unreadable || theirs.iter().all(|name| ours.found.contains(name)), "{text}\n{theirs:?}");
    }
    assert!(compared > 500 && refused * 100 < compared, "{refused} of {compared} refused");
}

#[test]
fn thirty_levels_are_read_and_ten_thousand_refused() {
    for (open, close) in [("$(a ", ")"), ("$(( ", " ))"), ("$((a ", ") )"), ("${a:-", "}"), ("\"${a#", "}\"")] {
        let nest = |levels| format!("echo {}$(MARK){}", open.repeat(levels), close.repeat(levels));
        assert!(Names::of(&nest(30)).found.contains(&"MARK".into()), "{open}");
        assert!(parse(&Arena::new(), &nest(10_000)).error.unwrap().problem.is_limit(), "{open}");
    }
    for open in ["{ ", "( ", "if ", "f() { ", "coproc ", "function f "] {
        assert!(parse(&Arena::new(), &open.repeat(10_000)).error.unwrap().problem.is_limit(), "{open}");
    }
}

#[test]
fn commands_before_an_error_are_kept() {
    let names = Names::of("first; second\nif third");
    assert!(names.unreadable);
    assert_eq!(names.found, ["first", "second"]);
}

#[test]
fn any_text_ends_in_a_tree_with_spans_inside_it() {
    let tokens =
        ["é", "a", " ", "\n", "\\", "$", "(", ")", "{", "}", "[", "]", "'", "\"", "`", "<<", "E", "=", "#", "x"];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..50_000 {
        let text: String = (0..random.usize(..14)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        if let Some(error) = parse(&Arena::new(), &text).error {
            assert!(text.get(error.span.range()).is_some(), "{text:?}");
        }
    }
}
