//! A hook inside the sandbox cannot write the journal or the approvals, so it hands its call to the supervisor, which
//! runs the same hook outside. That is also how the supervisor learns what was put to the person.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use hardrail_agents::{Answer, Message, claude};
use hardrail_policy::Verdict;
use hardrail_sandbox::{Caller, Launch, Plan, Refusal, SUPERVISOR};
use serde_json::{Value, json};

use super::agent::Agent;
use crate::{guard::Guard, homes::Homes};

const MAX_REQUEST: u64 = 65 << 20;
const MOST_NOTICES: usize = 5;

/// The hook's side. `None` outside a sandbox.
pub fn hand_over(agent: &str, payload: &[u8]) -> Result<Option<Answer>> {
    let Ok(line) = File::options().read(true).write(true).open(SUPERVISOR) else { return Ok(None) };
    let mut line = UnixStream::from(OwnedFd::from(line));
    let mut exchange = || -> io::Result<_> {
        line.write_all(&[agent.as_bytes(), b"\n", payload].concat()).and_then(|()| line.shutdown(Shutdown::Write))?;
        Ok(serde_json::from_reader(io::BufReader::new(&line))?)
    };
    let (stdout, stderr, status) = exchange().context("the sandbox's supervisor did not answer")?;
    Ok(Some(Answer { stdout, stderr, status }))
}

/// A call that the hook has put to the person. If it runs, they said yes.
struct Asked {
    rules: Vec<String>,
    /// The command line without its quoting. Other tools act in the agent's own process.
    command: Option<String>,
    /// The launch of the hook that asked.
    after: u64,
    /// The shell that runs the call, once it is known.
    shell: Option<u64>,
}

#[derive(Default)]
struct Notes {
    asked: Vec<Asked>,
    /// Refusals since the last call began.
    unseen: Vec<String>,
}

pub struct Desk {
    homes: Homes,
    agent: Option<&'static Agent>,
    /// The program of the pinned hook.
    hook: Option<String>,
    directory: PathBuf,
    environment: Vec<(OsString, OsString)>,
    notes: Mutex<Notes>,
}

impl Desk {
    pub fn new(homes: Homes, agent: Option<&'static Agent>, hook: Option<String>, plan: &Plan) -> Self {
        Desk {
            homes,
            agent,
            hook,
            directory: plan.directory.clone(),
            environment: plan.environment.clone(),
            notes: Mutex::default(),
        }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, refusal: &Refusal) {
        let unseen = &mut self.notes().unseen;
        unseen.drain(..unseen.len().saturating_sub(MOST_NOTICES - 1));
        unseen.push(refusal.to_string());
    }

    /// The launch on the way to `launch` that the agent itself made.
    fn topmost<'l>(&self, launch: &'l Launch) -> Option<&'l Launch> {
        let agent = self.agent?;
        launch.lineage().take_while(|it| !agent.is(it)).last().filter(|top| top.parent.is_some())
    }

    /// Ties a waiting ask to the shell that the agent has started for it.
    fn witness(&self, launch: &Launch) {
        let mut notes = self.notes();
        let mut waiting = notes.asked.iter_mut().filter(|asked| asked.shell.is_none()).peekable();
        let Some(top) = waiting.peek().and_then(|_| self.topmost(launch)) else { return };
        let text = unquoted(&top.argv.join(" ".as_ref()).to_string_lossy());
        let is_it = |asked: &&mut Asked| {
            top.serial > asked.after && asked.command.as_ref().is_some_and(|command| text.contains(command))
        };
        waiting.filter(is_it).for_each(|asked| asked.shell = Some(top.serial));
    }

    pub fn was_put_to_person(&self, rule: &str, launch: &Launch) -> bool {
        self.witness(launch);
        self.notes().asked.iter().filter(|asked| asked.rules.iter().any(|it| it == rule)).any(|asked| {
            match asked.command {
                Some(_) => asked.shell.is_some() && asked.shell == self.topmost(launch).map(|top| top.serial),
                None => self.agent.is_some_and(|agent| agent.is(launch)),
            }
        })
    }

    pub fn attend(self: Arc<Self>, line: UnixStream, caller: &dyn Caller) {
        // A command can start the hook too, but only the agent's own start of it speaks for the person.
        let pinned = self.hook.as_ref().map(|hook| [hook, "hook", "claude"].map(OsString::from));
        let is_genuine = |launch: &Arc<Launch>| {
            self.topmost(launch).is_some_and(|top| pinned.is_some_and(|pinned| top.argv == pinned))
        };
        let genuine = caller.launch().filter(is_genuine).map(|launch| launch.serial);
        // Without an answer, the hook refuses the call.
        _ = std::thread::Builder::new().stack_size(16 << 20).spawn(move || self.answer(&line, genuine));
    }

    fn answer(&self, mut line: &UnixStream, genuine: Option<u64>) -> Result<()> {
        let mut request = Vec::new();
        line.take(MAX_REQUEST).read_to_end(&mut request)?;
        let (agent, payload) = request.split_at(memchr::memchr(b'\n', &request).context("no agent is named")?);
        let agent = std::str::from_utf8(agent)
            .ok()
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_lowercase()))
            .context("no agent is named")?;
        let payload = &payload[1..];
        // The folders and the environment are the supervisor's: the caller's could point this hook anywhere.
        let mut hook = Command::new(crate::guard::binary()?);
        hook.args(["hook", agent])
            .args(self.homes.pins())
            .args(["--start".as_ref(), self.directory.as_os_str()])
            .current_dir(&self.directory)
            .env_clear()
            .envs(self.environment.iter().cloned());
        let mut hook = hook
            .env("CLAUDE_PROJECT_DIR", &self.directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        hook.stdin.take().map(|mut input| input.write_all(payload));
        let output = hook.wait_with_output()?;
        let status = output.status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(2);
        let mut stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if let Some(serial) = genuine {
            self.follow(payload, serial, status, &mut stdout)?;
        }
        Ok(line.write_all(&serde_json::to_vec(&(stdout, String::from_utf8_lossy(&output.stderr), status))?)?)
    }

    /// Keeps up with Claude Code's calls.
    fn follow(&self, payload: &[u8], after: u64, status: u8, stdout: &mut String) -> Result<()> {
        let event: Value = serde_json::from_slice(payload)?;
        let name = event["hook_event_name"].as_str().unwrap_or_default();
        if matches!(name, "PreToolUse" | "PostToolUse" | "PostToolUseFailure" | "Stop") {
            let mut notes = self.notes();
            notes.asked.retain(|asked| asked.shell.is_some());
            let reported = [&event["error"], &event["tool_response"]].map(Value::to_string).concat();
            let unseen = std::mem::take(&mut notes.unseen);
            // A file tool only tells the model that permission was denied.
            if name == "PostToolUseFailure"
                && stdout.is_empty()
                && !unseen.is_empty()
                && !reported.contains("hardrail: refused")
            {
                *stdout =
                    json!({ "hookSpecificOutput": { "hookEventName": name, "additionalContext": unseen.join("\n") } })
                        .to_string();
            }
        }
        let asked = Message::read(&claude::AGENT, payload).ok().filter(|_| name == "PreToolUse" && status == 0);
        if let Some(call) = asked.and_then(|mut message| Some(message.request(None).ok()?.call)) {
            let (_, decision) =
                Guard::open(self.homes.clone(), &self.directory.to_string_lossy(), &call.cwd)?.judge(&call);
            if decision.verdict() == Verdict::Ask {
                let rules = decision.findings.into_iter().map(|finding| finding.rule).collect();
                self.notes().asked.push(Asked { rules, command: call.command().map(unquoted), after, shell: None });
            }
        }
        Ok(())
    }
}

/// The agent quotes a command once more to hand it to a shell.
fn unquoted(text: &str) -> String {
    text.chars().filter(|c| !matches!(c, '\'' | '"' | '\\') && !c.is_whitespace()).collect()
}
