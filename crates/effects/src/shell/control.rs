//! Lists, pipelines, conditions and loops.

use std::rc::Rc;

use hardrail_shell::{Arm, Chain, Command, Kind, List, Pipeline, When, Word};

use super::state::{Function, Jump, State, Status, Stream, distinct};
use crate::value::Taint;
use crate::walk::Walk;
use crate::{Value, glob};

pub(crate) type States<'a> = Vec<State<'a>>;

/// A loop whose condition stays true is followed this often; one that cannot be settled, twice.
const MAX_ROUNDS: usize = 64;

/// The states in which the last command ended as `wanted`, and the others.
fn split(states: States, wanted: Status) -> (States, States) {
    let (mut taken, mut others) = (Vec::new(), Vec::new());
    for state in states {
        if state.jump.is_some() || state.status == wanted.negated() {
            others.push(state);
        } else {
            if state.status == Status::Either {
                others.push(State { status: wanted.negated(), ..state.clone() });
            }
            taken.push(State { status: wanted, ..state });
        }
    }
    (taken, others)
}

/// Sorts the states at the end of a loop's body into those that go round again and those that leave.
fn next_round<'a>(states: States<'a>, left: &mut States<'a>) -> States<'a> {
    let mut again = Vec::new();
    for mut state in states {
        let goes_on = matches!(state.jump, None | Some(Jump::Continue));
        state.jump.take_if(|jump| matches!(jump, Jump::Break | Jump::Continue));
        if goes_on { &mut again } else { &mut *left }.push(state);
    }
    *left = distinct(std::mem::take(left));
    distinct(again)
}

impl<'a> Walk<'a> {
    pub fn list(&mut self, list: List<'a>, mut states: States<'a>) -> States<'a> {
        for chain in list {
            if !self.spend(states.len().pow(2)) {
                break;
            }
            states = match chain.background {
                false => self.chain(chain, states),
                true => self.each(states, |walk, mut state| {
                    walk.subshell(&mut state, |walk, state| walk.chain(chain, vec![state]));
                    vec![state]
                }),
            };
        }
        states
    }

    /// Runs `step` in each state that has not jumped.
    pub fn each(
        &mut self,
        mut states: States<'a>,
        mut step: impl FnMut(&mut Self, State<'a>) -> States<'a>,
    ) -> States<'a> {
        if let [State { jump: None, .. }] = states[..]
            && let Some(only) = states.pop()
        {
            return step(self, only);
        }
        distinct(
            states
                .into_iter()
                .flat_map(|state| if state.jump.is_some() { vec![state] } else { step(self, state) })
                .collect(),
        )
    }

    fn chain(&mut self, chain: &'a Chain<'a>, mut states: States<'a>) -> States<'a> {
        for (index, pipeline) in chain.pipelines.iter().enumerate() {
            let (running, mut skipping) = match pipeline.when {
                When::Always => (states, Vec::new()),
                When::AfterSuccess => split(states, Status::Success),
                When::AfterFailure => split(states, Status::Failure),
            };
            let testing = self.testing || pipeline.negated || index + 1 < chain.pipelines.len();
            let outer = std::mem::replace(&mut self.testing, testing);
            states = self.each(running, |walk, state| walk.pipeline(pipeline, state));
            self.testing = outer;
            for state in &mut states {
                if !testing && state.status == Status::Failure && state.scope.exits_on_error {
                    state.jump = Some(Jump::Exit);
                }
            }
            states.append(&mut skipping);
            states = distinct(states);
        }
        states
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline<'a>, mut state: State<'a>) -> States<'a> {
        let mut states = match pipeline.commands {
            [] => vec![state],
            [only] => self.command(only, state),
            [stages @ .., last] => {
                let mut input = state.stream(0).clone();
                for stage in stages {
                    let outputs = self.capture(&mut state, |walk, mut state| {
                        state.attach(0, input);
                        walk.command(stage, state)
                    });
                    input = Stream::input(Value::join(&outputs, "\n"));
                }
                self.subshell(&mut state, |walk, mut state| {
                    state.attach(0, input);
                    walk.command(last, state)
                });
                // With `pipefail`, any stage may fail it.
                vec![State { status: Status::Either, ..state }]
            }
        };
        if pipeline.negated {
            states.iter_mut().for_each(|state| state.status = state.status.negated());
        }
        states
    }

    pub fn command(&mut self, command: &'a Command<'a>, mut state: State<'a>) -> States<'a> {
        let outer = self.span;
        if !self.nested {
            self.span = command.span;
        }
        let states = self.deeper(|walk| match &command.kind {
            Kind::Simple(simple) => walk.simple(simple, command.redirects, state),
            kind => {
                let undo = walk.redirect(command.redirects, &mut state);
                let mut states = walk.compound(kind, state);
                states.iter_mut().for_each(|state| undo.apply(state));
                states
            }
        });
        self.span = outer;
        // Past a limit nothing more is known of the shell, but what follows must still be judged.
        states.unwrap_or_else(|| vec![State::new("\0")])
    }

    fn compound(&mut self, kind: &'a Kind<'a>, mut state: State<'a>) -> States<'a> {
        match *kind {
            Kind::Simple(ref simple) => return self.simple(simple, &[], state),
            Kind::Group(list) => return self.list(list, vec![state]),
            Kind::If { branches, otherwise } => return self.if_clause(branches, otherwise, state),
            Kind::While { until, condition, body } => return self.while_loop(until, condition, body, state),
            Kind::For { name, items, body } => return self.for_loop(name, items, body, state),
            Kind::Case { subject, arms } => return self.case(subject, arms, state),
            Kind::Count { header, body } => {
                self.arithmetic(header, &mut state);
                return self.while_loop(false, &[], body, state);
            }
            Kind::Test(words) => return self.conditional(words, state),
            Kind::Subshell(list) => self.subshell(&mut state, |walk, state| walk.list(list, vec![state])),
            Kind::Arithmetic(expression) => self.arithmetic(expression, &mut state),
            Kind::Function { name, body } => {
                let origin = self.nested.then(|| self.origin.clone());
                state.scope_mut().functions.insert(name, Function { body, origin });
            }
        }
        vec![state]
    }

    fn condition(&mut self, list: List<'a>, states: States<'a>) -> States<'a> {
        let outer = std::mem::replace(&mut self.testing, true);
        let states =
            self.list(list, states.into_iter().map(|state| State { status: Status::Either, ..state }).collect());
        self.testing = outer;
        states
    }

    fn if_clause(&mut self, branches: &'a [(List<'a>, List<'a>)], otherwise: List<'a>, state: State<'a>) -> States<'a> {
        let (mut waiting, mut done) = (vec![state], Vec::new());
        for &(condition, body) in branches {
            let taken;
            (taken, waiting) = split(self.condition(condition, waiting), Status::Success);
            done.extend(self.list(body, taken));
        }
        waiting.iter_mut().for_each(|state| state.status = Status::Either);
        done.extend(self.list(otherwise, waiting));
        distinct(done)
    }

    fn while_loop(&mut self, until: bool, condition: List<'a>, body: List<'a>, state: State<'a>) -> States<'a> {
        let (mut states, mut left, mut rounds) = (vec![state], Vec::new(), 0);
        while !states.is_empty() && rounds < MAX_ROUNDS && self.spend(1) {
            let before = states.clone();
            let (running, mut ended) = split(self.condition(condition, states), Some(!until).into());
            let reads_on = running.first().zip(before.first()).is_some_and(|(now, then)| now.streams != then.streams);
            rounds += if !ended.is_empty() { MAX_ROUNDS / 2 } else { usize::from(!reads_on) };
            left.append(&mut ended);
            states = next_round(self.list(body, running), &mut left);
            if states == before {
                break;
            }
        }
        left.append(&mut states);
        distinct(left.into_iter().map(|state| State { status: Status::Either, ..state }).collect())
    }

    fn for_loop(
        &mut self,
        name: &str,
        words: Option<&'a [Word<'a>]>,
        body: List<'a>,
        mut state: State<'a>,
    ) -> States<'a> {
        let items = match words {
            Some(words) => self.fields(words, &mut state),
            None if state.arguments.is_empty() => vec![Value::unknown()],
            None => state.arguments[1..].to_vec(),
        };
        let (mut states, mut left) = (vec![state], Vec::new());
        for mut item in items {
            item.taint -= Taint::WHOLE;
            states.iter_mut().for_each(|state| state.set(name, item.clone()));
            states = next_round(self.list(body, states), &mut left);
        }
        left.append(&mut states);
        distinct(left)
    }

    fn case(&mut self, subject: Word<'a>, arms: &'a [Arm<'a>], mut state: State<'a>) -> States<'a> {
        let subject = self.scalar(subject, &mut state);
        let (mut done, mut falling) = (Vec::new(), Vec::new());
        for arm in arms {
            let patterns: Vec<_> = arm.patterns.iter().map(|&word| self.pattern(word, &mut state)).collect();
            let known = subject.exact().filter(|text| text.len() < 4096 && patterns.iter().all(Value::is_known));
            let taken = known.map(|text| patterns.iter().any(|pattern| glob::matches_extended(&pattern.text, text)));
            let entering =
                std::mem::take(&mut falling).into_iter().chain((taken != Some(false)).then(|| state.clone()));
            let after = self.list(arm.body, distinct(entering.collect()));
            if arm.falls_through {
                falling.clone_from(&after);
            }
            done.extend(after);
            if !arm.falls_through && (taken == Some(true) || patterns.iter().any(|pattern| pattern.text == "*")) {
                return distinct(done);
            }
        }
        done.push(State { status: Status::Either, ..state });
        distinct(done)
    }

    /// Runs `inner` in a child of the shell, and returns each output that it may have captured.
    fn fork(&mut self, state: &mut State<'a>, inner: impl FnOnce(&mut Self, State<'a>) -> States<'a>) -> Vec<Value> {
        let mut child = State { output: Rc::default(), ..state.clone() };
        if !child.scope.traps.is_empty() {
            child.scope_mut().traps.clear();
        }
        let mut outputs = Vec::new();
        let ends = inner(self, child);
        state.status = ends.iter().map(|end| end.status).reduce(Status::or).unwrap_or(Status::Either);
        if let Some(first) = ends.first().filter(|first| ends.iter().all(|end| end.git == first.git)) {
            state.git = first.git.clone();
        }
        for mut end in ends {
            end.jump = None;
            self.spring_traps(&mut end);
            if !outputs.contains(&*end.output) {
                outputs.push(Rc::unwrap_or_clone(end.output));
            }
        }
        outputs
    }

    /// Traps are judged when their shell ends, since they use variables that are set after them.
    fn spring_traps(&mut self, state: &mut State<'a>) {
        for trap in state.scope.traps.clone() {
            self.subshell(state, |walk, state| walk.evaluate(&trap, state));
        }
    }

    pub fn subshell(&mut self, state: &mut State<'a>, inner: impl FnOnce(&mut Self, State<'a>) -> States<'a>) {
        let outputs = self.fork(state, inner);
        if outputs.iter().any(|output| *output != Value::default()) {
            Rc::make_mut(&mut state.output).push(&Value::join(&outputs, "\n"));
        }
    }

    pub fn capture(
        &mut self,
        state: &mut State<'a>,
        inner: impl FnOnce(&mut Self, State<'a>) -> States<'a>,
    ) -> Vec<Value> {
        self.fork(state, |walk, mut state| {
            state.attach(1, Stream::Capture);
            inner(walk, state)
        })
    }

    /// Runs the list of a `>(…)` on what is written to it.
    pub fn feed(&mut self, list: List<'a>, content: Value, state: &mut State<'a>) {
        self.subshell(state, |walk, mut state| {
            state.attach(0, Stream::input(content));
            state.attach(1, Stream::Model);
            walk.list(list, vec![state])
        });
    }
}
