//! `hardrail hook`: every way out of here is a pass that was decided, or a refusal.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use hardrail_agents::{Answer, claude};
use hardrail_policy::Verdict;
use hardrail_sandbox::watchdog;

use crate::{confine::line, guard::Guard, homes::Homes, message};

const MAX_PAYLOAD: u64 = 64 << 20;
const SECONDS_FOR_INPUT: u32 = 5;
const SECONDS_TO_DECIDE: u32 = 15;

pub fn run(arguments: &[String]) -> ExitCode {
    watchdog::arm(SECONDS_FOR_INPUT);
    // A build that unwinds would otherwise exit with 101, which agents take for a pass.
    let answer = std::panic::catch_unwind(|| answer(arguments)).unwrap_or_else(|_| std::process::abort());
    let answer = answer.unwrap_or_else(|error| {
        claude::answer(
            Verdict::Deny,
            &format!("Hardrail refused this call: {error:#}\nTell the user, who must put this right."),
        )
    });
    let told = io::stderr().write_all(answer.stderr.as_bytes()).and(io::stdout().write_all(answer.stdout.as_bytes()));
    ExitCode::from(if told.is_ok() { answer.status } else { 2 })
}

fn answer(arguments: &[String]) -> Result<Answer> {
    let Some(("claude", pins)) = arguments.split_first().map(|(agent, pins)| (agent.as_str(), pins)) else {
        bail!("the hook was not told a known agent; write `hardrail hook claude`");
    };
    let mut payload = Vec::with_capacity(4096);
    io::stdin().take(MAX_PAYLOAD + 1).read_to_end(&mut payload).context("stdin cannot be read")?;
    if payload.len() as u64 > MAX_PAYLOAD {
        bail!("the call is larger than {} MB", MAX_PAYLOAD >> 20);
    }
    watchdog::input_arrived(SECONDS_TO_DECIDE);
    if let Some(answer) = line::hand_over("claude", &payload)? {
        return Ok(answer);
    }
    let Some(call) = claude::read(&payload)? else { return Ok(Answer::default()) };
    let start = std::env::var("CLAUDE_PROJECT_DIR").ok().filter(|start| start.starts_with('/'));
    let mut guard = Guard::open(Homes::find(pins)?, start.as_ref().unwrap_or(&call.cwd), &call.cwd)?;
    let (effects, decision) = guard.judge(&call);
    let answer = match decision.verdict() {
        Verdict::Pass => Answer::default(),
        verdict => claude::answer(verdict, &message::refusal(&decision, call.command())),
    };
    // The process is about to end, and freeing takes time.
    std::mem::forget((guard, effects));
    Ok(answer)
}
