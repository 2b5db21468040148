//! The builtins that change the shell itself.

use std::rc::Rc;

use hardrail_shell::{Assignment, is_name};

use super::control::States;
use super::state::{Jump, State, Status, Stream, Variable};
use crate::value::Taint;
use crate::walk::Walk;
use crate::{HOLE, Node, Value, path};

const BUILTINS: [&str; 37] = [
    ".",
    ":",
    "[",
    "alias",
    "break",
    "builtin",
    "cd",
    "command",
    "continue",
    "declare",
    "eval",
    "exec",
    "exit",
    "export",
    "false",
    "getopts",
    "let",
    "local",
    "mapfile",
    "nocorrect",
    "noglob",
    "popd",
    "pushd",
    "read",
    "readarray",
    "readonly",
    "return",
    "set",
    "shift",
    "shopt",
    "source",
    "test",
    "trap",
    "true",
    "typeset",
    "unalias",
    "unset",
];

pub fn is_builtin(name: &str) -> bool {
    BUILTINS.binary_search(&name).is_ok()
}

/// The letters of the leading options, and the arguments after them. Those in `valued` take the next argument.
fn options<'v>(arguments: &'v [Value], valued: &str) -> (String, &'v [Value]) {
    let (mut letters, mut rest) = (String::new(), arguments);
    while let [first, after @ ..] = rest
        && first.text.len() > 1
        && first.text.starts_with('-')
    {
        letters += &first.text[1..];
        rest = after.get(usize::from(first.text.ends_with(|last| valued.contains(last)))..).unwrap_or_default();
        if first.text == "--" {
            break;
        }
    }
    (letters, rest)
}

impl<'a> Walk<'a> {
    pub fn builtin_or_program(
        &mut self,
        argv: Vec<Value>,
        declared: &'a [Assignment<'a>],
        mut state: State<'a>,
    ) -> States<'a> {
        if argv.first().is_none_or(|name| !is_builtin(&name.text)) {
            self.launch(argv, &mut state);
            return vec![state];
        }
        let call = self.announce(argv, &state);
        let (name, arguments) = (call.argv[0].text.as_str(), &call.argv[1..]);
        let (letters, operands) = options(
            arguments,
            match name {
                "read" | "mapfile" | "readarray" => {
                    "dnNpuiCcOs".trim_end_matches(if name == "read" { "s" } else { "" })
                }
                "exec" => "a",
                _ => "",
            },
        );
        match name {
            "cd" | "pushd" | "popd" => return self.change_folder(name, operands.first(), state),
            "eval" => return self.evaluate(&Value::join(operands, " "), state),
            "source" | "." if !operands.is_empty() => {
                let outer = state.arguments.clone();
                if operands.len() > 1 {
                    state.arguments = Rc::new(operands.to_vec());
                }
                return self
                    .source(&operands[0], state)
                    .into_iter()
                    .map(|state| State { arguments: outer.clone(), ..state })
                    .collect();
            }
            "command" if letters.contains(['v', 'V']) => crate::programs::which(self, &call, operands, &mut state),
            "command" | "builtin" | "noglob" | "nocorrect" | "exec" => {
                let operands = operands.to_vec();
                return self.deeper(|walk| walk.builtin_or_program(operands, declared, state)).unwrap_or_default();
            }
            "test" => return self.test(arguments, false, state),
            "[" => return self.test(arguments.split_last().map_or(&[], |(_, inside)| inside), false, state),
            // In the command line itself, both sides of any condition are judged.
            "true" | ":" | "false" => state.status = self.origin.file.is_some().then_some(name != "false").into(),
            "exit" | "return" | "break" | "continue" => {
                let jumps = [
                    ("exit", Jump::Exit),
                    ("return", Jump::Return),
                    ("break", Jump::Break),
                    ("continue", Jump::Continue),
                ];
                state.jump = jumps.iter().find(|(known, _)| *known == name).map(|&(_, jump)| jump);
                state.status = operands.first().and_then(Value::exact).map(|code| code == "0").into();
            }
            "export" | "local" | "declare" | "typeset" | "readonly" => {
                self.declare(name, &letters, operands, declared, &mut state)
            }
            "unset" if letters.contains('f') => {
                operands.iter().for_each(|it| drop(state.scope_mut().functions.remove(it.text.as_str())))
            }
            "unset" => operands.iter().for_each(|it| {
                state.update(&it.text, |variable| *variable = Variable::default());
                state.export(&it.text);
            }),
            "set" => self.set_options(arguments, &mut state),
            "shopt" if letters.contains('s') && operands.iter().any(|it| it.text == "dotglob") => {
                state.scope_mut().globs_hidden = true
            }
            "shift" if state.arguments.len() > 1 && state.arguments[1].text != "\0" => {
                let count = operands.first().and_then(|count| count.text.parse().ok()).unwrap_or(1_usize);
                let end = count.saturating_add(1).min(state.arguments.len());
                Rc::make_mut(&mut state.arguments).drain(1..end);
            }
            "read" => read(arguments, operands, &letters, &mut state),
            "mapfile" | "readarray" => {
                let input = state.input(0);
                let items = input.text.lines().map(|line| input.derive(line)).collect();
                state.update(operands.first().map_or("MAPFILE", |it| &it.text), |it| {
                    *it = Variable { items, ..Variable::default() }
                });
            }
            "getopts" => operands
                .iter()
                .skip(1)
                .map(|it| it.text.as_str())
                .chain(["OPTARG", "OPTIND"])
                .for_each(|it| state.set(it, Value::unknown())),
            "let" => arguments.iter().for_each(|expression| self.calculate(&expression.text, &mut state)),
            "trap" if operands.len() > 1 && operands[0].text != "-" && !state.scope.traps.contains(&operands[0]) => {
                state.scope_mut().traps.push(operands[0].clone());
            }
            "alias" => {
                let aliases = operands.iter().filter_map(|it| it.text.split_once('='));
                state.scope_mut().aliases.extend(aliases.map(|(name, text)| (name.to_owned(), text.to_owned())));
            }
            _ => {}
        }
        vec![state]
    }

    fn change_folder(&mut self, builtin: &str, operand: Option<&Value>, mut state: State<'a>) -> States<'a> {
        let mut failed = State { status: Status::Failure, ..state.clone() };
        let destination = match (builtin, operand) {
            ("popd", _) => state.scope_mut().pushed_folders.pop().map(|folder| Value::from(&*folder)),
            (_, None) => self.variable("HOME", &state),
            (_, Some(operand)) if operand.text == "-" => self.variable("OLDPWD", &state),
            (_, Some(operand)) => Some(operand.clone()),
        };
        let destination = path::normal(&path::join(&state.cwd, &destination.map_or(HOLE.into(), |value| value.text)));
        let real = self.resolve(&destination, true, &state);
        let exists = self.node(&real) == Some(Node::Folder) || state.fact == Some((real.into(), true));
        let previous = std::mem::replace(&mut state.cwd, destination.into());
        state.set("OLDPWD", Value::from(&*previous));
        if builtin == "pushd" {
            state.scope_mut().pushed_folders.push(previous);
        }
        state.status = Status::Success;
        // An unknown folder stands for the present one too. In a script, only what is definite counts.
        if exists || state.cwd.starts_with(HOLE) || self.origin.file.is_some() {
            // Outside a substitution, the command after `||` is still judged.
            if self.testing && self.origin.file.is_none() && *state.stream(1) != Stream::Capture {
                state.status = Status::Either;
            }
            return vec![state];
        }
        failed.fact = None;
        vec![state, failed]
    }

    fn declare(
        &mut self,
        builtin: &str,
        letters: &str,
        operands: &[Value],
        declared: &'a [Assignment<'a>],
        state: &mut State<'a>,
    ) {
        if operands.is_empty() && declared.is_empty() && !letters.contains(['f', 'F']) {
            return self.emit(Value::unknown().tainted(Taint::ENVIRONMENT), state);
        }
        let is_local = !matches!(builtin, "export" | "readonly") && !letters.contains('g') && !self.callers.is_empty();
        let spelled = operands.iter().map(|operand| match operand.text.split_once('=') {
            Some((name, text)) => (name, Some(operand.derive(text))),
            None => (operand.text.as_str(), None),
        });
        let named =
            spelled.map(|(name, value)| (name, value, None)).chain(declared.iter().map(|it| (it.name, None, Some(it))));
        for (name, value, assignment) in named.filter(|(name, ..)| is_name(name) && !letters.contains(['f', 'F', 'p']))
        {
            if is_local {
                state.shadow(name);
            }
            match (value, assignment) {
                (Some(value), _) => state.set(name, value),
                (_, Some(assignment)) => self.assign(assignment, state),
                _ if is_local => state.update(name, |variable| *variable = Variable::default()),
                _ => {}
            }
            if letters.contains('n') && builtin != "export" {
                state.update(name, |variable| variable.refers = true);
            } else if builtin == "export" || letters.contains('x') {
                state.export(name);
            }
        }
    }

    fn set_options(&mut self, arguments: &[Value], state: &mut State<'a>) {
        if arguments.is_empty() {
            return self.emit(Value::unknown().tainted(Taint::ENVIRONMENT), state);
        }
        let mut rest = arguments;
        while let [first, after @ ..] = rest
            && first.text.starts_with(['-', '+'])
            && first.text != "--"
        {
            let long = after.first().filter(|_| first.text.ends_with('o')).map_or("", |name| &name.text);
            if first.text.contains('e') || long == "errexit" {
                state.scope_mut().exits_on_error = first.text.starts_with('-');
            }
            if first.text.contains('a') || long == "allexport" {
                state.scope_mut().exports_all = first.text.starts_with('-');
            }
            rest = &after[usize::from(!long.is_empty())..];
        }
        if let Some(first) = rest.first() {
            let script = state.arguments.first().cloned().unwrap_or_else(Value::unknown);
            state.arguments = Rc::new([&[script], &rest[usize::from(first.text == "--")..]].concat());
        }
    }
}

/// Takes one line of the input. A line with a hole stands for any number of lines.
fn read(arguments: &[Value], names: &[Value], letters: &str, state: &mut State) {
    let fd = arguments
        .windows(2)
        .find(|pair| pair[0].text.ends_with('u'))
        .and_then(|pair| pair[1].text.parse().ok())
        .unwrap_or(0);
    let line = match state.stream(fd).clone() {
        Stream::Input(content, at) => {
            let text = content.text[at..].split_inclusive('\n').next().unwrap_or_default();
            state.status = (!text.contains(HOLE) || at < content.text.len()).then_some(!text.is_empty()).into();
            let line = content.derive(text.trim_end_matches('\n'));
            state.attach(fd, Stream::Input(content.clone(), at + text.len()));
            line
        }
        _ => state.input(fd).derive(HOLE),
    };
    // `read -t 5` has left its number among the names.
    let names: Vec<_> = names.iter().map(|name| name.text.as_str()).filter(|name| is_name(name)).collect();
    let separators =
        state.variables.get("IFS").and_then(|ifs| ifs.items.first()).map_or(" \t".into(), |ifs| ifs.text.clone());
    let is_separator = |character| separators.contains(character);
    if letters.contains('a') {
        let items =
            line.text.split(is_separator).filter(|item| !item.is_empty()).map(|item| line.derive(item)).collect();
        return state.update(names.first().unwrap_or(&"REPLY"), |variable| {
            *variable = Variable { items, ..Variable::default() }
        });
    }
    let mut fields = line.text.trim_matches(is_separator).splitn(names.len().max(1), is_separator);
    for name in if names.is_empty() { &["REPLY"] } else { &names[..] } {
        state.set(name, line.derive(fields.next().unwrap_or(if line.is_known() { "" } else { "\0" })));
    }
}
