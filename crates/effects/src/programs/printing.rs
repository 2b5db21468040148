//! Programs whose output can be worked out, and later becomes a path, a command or code.

use hardrail_shell::unescape;

use super::prelude::*;
use crate::files::Made;
use crate::value::names_secret;

/// Prints a known result. In a substitution it is also known to succeed, so `$(a || b)` has one value.
pub(super) fn answer<'a>(walk: &mut Walk<'a>, mut line: Value, state: &mut State<'a>) {
    if *state.stream(1) == Stream::Capture && line.is_known() {
        state.status = Status::Success;
    }
    line.text.push('\n');
    walk.emit(line, state);
}

pub fn echo<'a>(walk: &mut Walk<'a>, call: &Invocation, _: &[Value], state: &mut State<'a>) {
    let is_option = |word: &&Value| {
        word.text.len() > 1 && word.text.starts_with('-') && word.text[1..].chars().all(|it| "neE".contains(it))
    };
    let (options, words) = call.argv[1..].split_at(call.argv[1..].iter().take_while(is_option).count());
    let mut line = Value::join(words, " ");
    if options.iter().any(|option| option.text.contains('e')) {
        line.text = unescape(&line.text.replace("\\0", "\n"));
    }
    answer(walk, line, state);
}

pub fn printf<'a>(walk: &mut Walk<'a>, call: &Invocation, _: &[Value], state: &mut State<'a>) {
    let (variable, words) = match &call.argv[1..] {
        [option, name, rest @ ..] if option.text == "-v" => (Some(name), rest),
        [dashes, rest @ ..] if dashes.text == "--" => (None, rest),
        all => (None, all),
    };
    let Some((format, mut arguments)) = words.split_first() else { return };
    // A printed NUL separates items, as a newline does.
    let (template, mut output) = (unescape(&format.text.replace("\\0", "\n")), format.derive(""));
    while walk.spend(1 + format.weight()) {
        let (mut rest, before) = (template.as_str(), arguments.len());
        while let Some((plain, directive)) = rest.split_once('%') {
            output.text += plain;
            let mut after =
                directive.trim_start_matches(|it: char| it.is_ascii_digit() || "-+ #.".contains(it)).chars();
            match (after.next(), arguments.split_first()) {
                (Some('%'), _) => output.text.push('%'),
                (conversion, Some((argument, others))) => {
                    arguments = others;
                    output.push(&match conversion {
                        Some('b') => argument.derive(unescape(&argument.text)),
                        Some('q') => argument.derive(hardrail_shell::quote(&argument.text)),
                        _ => argument.clone(),
                    });
                }
                _ => {}
            }
            rest = after.as_str();
        }
        output.text += rest;
        if arguments.is_empty() || arguments.len() == before {
            break;
        }
    }
    match variable {
        Some(name) => state.set(&name.text, output),
        None => walk.emit(output, state),
    }
}

pub fn pwd<'a>(walk: &mut Walk<'a>, _: &Invocation, _: &[Value], state: &mut State<'a>) {
    answer(walk, Value::from(&*state.cwd), state);
}

pub fn whoami<'a>(walk: &mut Walk<'a>, _: &Invocation, _: &[Value], state: &mut State<'a>) {
    answer(walk, walk.variable("USER", state).unwrap_or_else(Value::stand_in), state);
}

pub fn which<'a>(walk: &mut Walk<'a>, _: &Invocation, names: &[Value], state: &mut State<'a>) {
    let Some(name) = names.first().filter(|_| *state.stream(1) == Stream::Capture) else { return };
    let folders = walk.variable("PATH", state).unwrap_or_default().text;
    let found = folders.split(':').map(|folder| path::join(folder, &name.text)).find(|file| walk.node(file).is_some());
    answer(walk, found.unwrap_or_else(|| path::join("/usr/local/bin", &name.text)).into(), state);
}

pub fn dirname<'a>(walk: &mut Walk<'a>, _: &Invocation, paths: &[Value], state: &mut State<'a>) {
    for value in paths {
        let text = value.text.trim_end_matches('/');
        let folder = if path::name(text).contains(HOLE) {
            text
        } else {
            path::parent(text).unwrap_or(if value.text == "/" { "/" } else { "." })
        };
        answer(walk, value.derive(folder), state);
    }
}

pub fn basename<'a>(walk: &mut Walk<'a>, _: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let Some(first) = operands.first() else { return };
    let name = path::name(&first.text);
    let name = operands.get(1).and_then(|suffix| name.strip_suffix(&suffix.text)).unwrap_or(name);
    answer(walk, Value { found: None, ..first.derive(name) }, state);
}

pub fn realpath<'a>(walk: &mut Walk<'a>, _: &Invocation, paths: &[Value], state: &mut State<'a>) {
    paths.iter().for_each(|value| answer(walk, value.derive(walk.resolve(&value.text, true, state)), state));
}

pub fn mktemp<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let template = operands.first().map_or("tmp.XXXXXX", |template| &template.text);
    let folder = match call.value("--tmpdir").or(call.value("-p")) {
        Some(folder) => folder.text.clone(),
        None if operands.is_empty() || call.has("-t") || call.has("--tmpdir") => "/tmp".into(),
        None => ".".into(),
    };
    let made = walk.resolve(&path::join(&folder, &format!("{template}{}", walk.made.len())), true, state);
    walk.made.insert(made.clone(), if call.has("-d") { Made::Folder } else { Made::File(Value::default()) });
    answer(walk, made.into(), state);
}

pub fn printenv<'a>(walk: &mut Walk<'a>, _: &Invocation, names: &[Value], state: &mut State<'a>) {
    for name in names {
        let secret = if names_secret(&name.text) { Taint::TOKEN } else { Taint::empty() };
        answer(walk, walk.variable(&name.text, state).unwrap_or_else(Value::unknown).tainted(secret), state);
    }
    if names.is_empty() {
        // What the call has exported from a file is printed too.
        walk.emit(Value::join(state.exports.values(), "").derive(HOLE).tainted(Taint::ENVIRONMENT), state);
    }
}

/// `env` prints the environment, unless it is given a command.
pub fn env<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    match (call.rest(), call.value("-S")) {
        (rest, Some(line)) => walk.shell(&Value::join(std::iter::once(line).chain(rest), " "), &[], state),
        ([], None) => printenv(walk, call, &[], state),
        _ => walk.act(call, call.form().map_or(&Form::INERT, |(form, _)| form), operands, state),
    }
}

/// `ls` names what a folder holds, which matters once the names are fed to another command.
pub fn ls<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    if *state.stream(1) != Stream::Capture {
        return;
    }
    if operands.is_empty() && !call.has("-l") {
        let excluded = vec![if call.has("-A") { "." } else { ".*" }.into()];
        let filter = crate::Filter { excluded, max_depth: Some(1), ..Default::default() };
        return walk.emit(Value { found: Some(filter.into()), .."./\0".into() }, state);
    }
    let names_them = !operands.is_empty()
        && !call.has("-l")
        && (call.has("-d") || operands.iter().all(|it| !walk.is_folder(&it.text, state)));
    let listing = if names_them { Value::join(operands, "\n").tainted(Taint::STAND_IN) } else { Value::unknown() };
    walk.emit(listing, state);
}
