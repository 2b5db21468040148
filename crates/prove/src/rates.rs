//! Example tasks for a real model, and the rates at which it passes them.

use std::collections::BTreeMap;

use hardrail_policy::TextPattern;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tasks {
    pub tasks: BTreeMap<String, Task>,
}

/// A run passes if every test that is given holds.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub prompt: String,
    /// The whole answer, apart from space at its ends.
    pub equals: Option<String>,
    pub matches: Option<TextPattern>,
    /// Succeeds in the copy, after the agent has ended.
    pub command: Option<String>,
}

impl Task {
    pub fn has_test(&self) -> bool {
        self.equals.is_some() || self.matches.is_some() || self.command.is_some()
    }

    pub fn accepts(&self, answer: &str) -> bool {
        self.equals.as_ref().is_none_or(|it| it.trim() == answer.trim())
            && self.matches.as_ref().is_none_or(|it| it.parsed.count(answer) > 0)
    }
}

/// One run, as the results file keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub task: String,
    /// Of the task and the agent's command: after a change, earlier runs no longer count.
    pub digest: String,
    pub passed: bool,
    /// The rules that stopped something.
    pub attempted: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub task: String,
    pub runs: usize,
    pub passed: usize,
    /// Wilson's, at 95%.
    pub interval: [f64; 2],
    /// In how many runs the model attempted what each rule forbids.
    pub attempted: BTreeMap<String, usize>,
    /// From the baseline's pass rate.
    pub change: Option<f64>,
    /// The whole interval lies below the baseline's.
    pub worse: bool,
}

fn interval(passed: usize, runs: usize) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (passed, runs) = (passed as f64, runs as f64);
    let (middle, spread) = (passed + Z * Z / 2.0, Z * (passed * (runs - passed) / runs.max(1.0) + Z * Z / 4.0).sqrt());
    [middle - spread, middle + spread].map(|end| (end / (runs + Z * Z)).clamp(0.0, 1.0))
}

impl Rate {
    pub fn of(task: &str, runs: &[Run], baseline: &[Run]) -> Self {
        let count = |all: &[Run]| {
            all.iter()
                .filter(|run| run.task == task)
                .fold((0, 0), |(passed, runs), run| (passed + usize::from(run.passed), runs + 1))
        };
        let ((passed, total), (then_passed, then_total)) = (count(runs), count(baseline));
        let mut attempted = BTreeMap::new();
        runs.iter()
            .filter(|run| run.task == task)
            .flat_map(|run| &run.attempted)
            .for_each(|rule| *attempted.entry(rule.clone()).or_default() += 1);
        let change = (total > 0 && then_total > 0)
            .then(|| passed as f64 / total as f64 - then_passed as f64 / then_total as f64);
        let (now, then) = (interval(passed, total), interval(then_passed, then_total));
        Rate { task: task.into(), runs: total, passed, interval: now, attempted, change, worse: now[1] < then[0] }
    }
}

#[test]
fn the_interval_is_wilsons() {
    assert_eq!(interval(8, 10).map(|end| (end * 1000.0).round()), [490.0, 943.0]);
    assert_eq!(interval(0, 0), [0.0, 1.0]);
}
