//! The kernel cannot prompt. An ask passes if the hook has put it to the person for the call that is now running, or if
//! they have approved its code.

use hardrail_policy::{Decision, Finding, Verdict};
use hardrail_sandbox::Launch;

use super::supervisor::Supervisor;
use crate::approvals::{Approvals, Held, Question};

/// A program that is refused all day must not bury the person's list.
const MOST_HELD: usize = 200;

pub struct Asks {
    approvals: Approvals,
    /// A launch and a rule. The approval reaches what that program starts, which may be its real self.
    approved: Vec<(u64, String)>,
    held: usize,
}

/// What is asked about, and for whom.
pub struct Attempt<'a> {
    pub tool: &'a str,
    pub call: &'a str,
    pub cwd: &'a str,
    /// The launch that an approval is for.
    pub serial: u64,
}

impl Asks {
    pub fn new(state: &str) -> Self {
        Asks { approvals: Approvals::under(state), approved: Vec::new(), held: 0 }
    }
}

impl Supervisor {
    /// Drops the findings that a person has already answered.
    pub(super) fn unanswered(&self, findings: &mut Vec<Finding>, serial: u64, launch: Option<&Launch>) {
        let serials = || launch.into_iter().flat_map(Launch::lineage).map(|it| it.serial).chain([serial]);
        findings.retain(|Finding { verdict, rule, .. }| {
            let is_approved =
                || self.asks.approved.iter().any(|(own, approved)| approved == rule && serials().any(|it| it == *own));
            *verdict == Verdict::Deny
                || !(is_approved() || launch.is_some_and(|it| self.desk.was_put_to_person(rule, it)))
        });
    }

    /// Uses up an approval of these findings. Else returns how to get one, which is nothing for a denial.
    pub(super) fn seek_approval(&mut self, attempt: &Attempt, findings: &[Finding]) -> Result<(), String> {
        let decision = Decision { findings: findings.to_vec() };
        if decision.verdict() == Verdict::Deny {
            return Err(String::new());
        }
        let Attempt { tool, call, cwd, serial } = *attempt;
        let (agent, project) = (self.agent.map_or("run", |agent| agent.name), &self.paths.places.project);
        let held = Held::new(&Question { agent, project, cwd, tool, call, decision: &decision });
        if self.asks.approvals.take(&held, "") {
            self.asks.approved.extend(decision.findings.into_iter().map(|finding| (serial, finding.rule)));
            return Ok(());
        }
        self.asks.held += 1;
        Err(match (self.asks.held <= MOST_HELD).then(|| self.asks.approvals.hold(&held)) {
            Some(Ok(())) => {
                format!(" To allow it, the user can run `hardrail approve {}` in another terminal.", held.code)
            }
            Some(Err(error)) => format!(" It cannot be approved by a code: {error:#}"),
            None => " This run has asked too often to be given more approval codes.".into(),
        })
    }
}
