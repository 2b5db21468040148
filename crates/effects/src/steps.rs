//! The way in: what an agent's tool or the kernel says, in terms that no agent owns.

use std::rc::Rc;

use hardrail_shell::Arena;

use crate::shell::State;
use crate::walk::Walk;
use crate::{Action, Before, Change, Effect, Extent, Filter, Hazard, Value, World, path};

/// Paths may be relative, or start with `~`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The tool's own name.
    Tool(String),
    Shell(String),
    /// A command for some other machine.
    RemoteShell(String),
    /// A program start that the kernel reports. Scripts and local git state are not looked into.
    Exec(Vec<String>),
    Read(String),
    /// A recursive search, which `shows` the matching lines or only names their files.
    Search {
        path: String,
        glob: Option<String>,
        shows: bool,
    },
    Write {
        path: String,
        content: String,
    },
    Edit {
        path: String,
        old: String,
        new: String,
    },
    Delete(String),
    Move {
        from: String,
        to: String,
    },
    Fetch(String),
    Sql(String),
    /// Removes a git worktree with whatever is uncommitted in it.
    DiscardWorktree,
    Hazard(Hazard, String),
}

/// Everything that `steps` would do, starting in the absolute folder `cwd`.
pub fn effects(steps: &[Step], cwd: &str, world: &dyn World) -> Vec<Effect> {
    let arena = Arena::new();
    let mut walk = Walk::new(&arena, world);
    for step in steps {
        walk.step(step, &mut State::new(cwd));
    }
    walk.effects
}

impl<'a> Walk<'a> {
    fn step(&mut self, step: &'a Step, state: &mut State<'a>) {
        let world = self.world;
        let named = |text: &str| match (
            text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')),
            world.variable("HOME"),
        ) {
            (Some(rest), Some(home)) => Value::from(home + rest),
            _ => Value::from(text),
        };
        match step {
            Step::Tool(name) => self.record(Action::Tool(name.clone())),
            Step::Shell(command) => {
                self.record(Action::Text(command.clone()));
                self.grant_work(4 * command.len());
                self.subshell(state, |walk, state| walk.source_text(command, state));
            }
            Step::RemoteShell(command) => self.remotely(state, |walk, state| walk.shell(&command.into(), &[], state)),
            Step::Exec(argv) => {
                self.at_exec = true;
                self.launch(argv.iter().map(Value::from).collect(), state);
            }
            Step::Read(path) => {
                let content = self.read(&named(path), Extent::Entry, state);
                self.emit(content, state);
            }
            Step::Search { path, glob, shows } => {
                let mut filter = Filter { skips_ignored: true, ..Filter::default() };
                glob.iter().flat_map(|globs| globs.split_whitespace()).for_each(|glob| filter.include(glob));
                let content = self.read(&named(path), Extent::Within(Rc::new(filter)), state);
                if *shows {
                    self.emit(content, state);
                }
            }
            Step::Write { path, content } => {
                let path = self.write(&named(path), Change::Overwrite, Extent::Entry, state);
                self.record(Action::Content { path, text: content.clone(), before: Before::WholeFile });
            }
            Step::Edit { path, old, new } => {
                let path = self.write(&named(path), Change::Edit, Extent::Entry, state);
                self.record(Action::Content { path, text: new.clone(), before: Before::Text(old.clone()) });
            }
            Step::Delete(path) => drop(self.write(&named(path), Change::Delete, Extent::Tree, state)),
            Step::Move { from, to } => {
                let [from, to] = [from, to].map(|it| named(it).text).map(|it| path::join(&state.cwd, &it));
                self.transfer_files(&from.into(), &to.into(), state);
            }
            Step::Fetch(url) => {
                let content = self.connect(&url.into(), state);
                self.emit(content, state);
            }
            Step::Sql(text) => self.sql(text, None),
            Step::DiscardWorktree => self.discard_worktree(&state.cwd),
            Step::Hazard(hazard, detail) => self.hazard(*hazard, detail),
        }
    }
}
