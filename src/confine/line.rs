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
use hardrail_agents::{Answer, Message, Reply};
use hardrail_journal::Event;
use hardrail_policy::Verdict;
use hardrail_sandbox::{Caller, Launch, Plan, Refusal, SUPERVISOR, Start};
use serde_json::json;

use super::agent::Agent;
use crate::{guard::Guard, homes::Homes};

const MAX_REQUEST: u64 = 65 << 20;
const ENTRY_POINT: &str = "CLAUDE_CODE_ENTRYPOINT";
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
    /// The agent's ids for the call, and for whoever made it.
    id: String,
    subagent: String,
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
            environment: super::border::undirected(&plan.environment),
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

    /// Ties a waiting ask to the shell that the agent starts for it.
    pub fn witness(&self, start: &Start, is_agents_own: &dyn Fn() -> bool) {
        let mut notes = self.notes();
        let mut waiting = notes.asked.iter_mut().filter(|asked| asked.shell.is_none()).peekable();
        if waiting.peek().is_some() && is_agents_own() {
            let text = unquoted(&start.argv.join(" ".as_ref()).to_string_lossy());
            waiting
                .filter(|asked| asked.command.as_ref().is_some_and(|it| text.contains(it)))
                .for_each(|asked| asked.shell = Some(start.serial));
        }
    }

    pub fn was_put_to_person(&self, rule: &str, launch: &Launch) -> bool {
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
        let is_genuine = caller
            .launch()
            .zip(pinned)
            .is_some_and(|(launch, pinned)| self.topmost(&launch).is_some_and(|top| top.argv == pinned));
        let entry_point = caller
            .environment()
            .iter()
            .find_map(|it| Some(it.to_str()?.strip_prefix(ENTRY_POINT)?.strip_prefix('=')?.to_owned()));
        // Without an answer, the hook refuses the call.
        _ = std::thread::Builder::new().stack_size(16 << 20).spawn(move || self.answer(&line, is_genuine, entry_point));
    }

    fn answer(&self, mut line: &UnixStream, is_genuine: bool, entry_point: Option<String>) -> Result<()> {
        let mut request = Vec::new();
        line.take(MAX_REQUEST).read_to_end(&mut request)?;
        let (agent, payload) = request.split_at(memchr::memchr(b'\n', &request).context("no agent is named")?);
        let agent =
            std::str::from_utf8(agent).ok().and_then(hardrail_agents::Agent::named).context("no agent is named")?;
        let payload = &payload[1..];
        // The folders and the environment are the supervisor's: the caller's could point this hook anywhere.
        let mut hook = Command::new(crate::guard::binary()?);
        hook.args(["hook", agent.name])
            .args(self.homes.pins())
            .args(["--start".as_ref(), self.directory.as_os_str()])
            .current_dir(&self.directory)
            .env_clear()
            .envs(self.environment.iter().cloned());
        // It tells the hook whether anyone can be prompted.
        hook.envs(entry_point.map(|value| (ENTRY_POINT, value)));
        let mut hook = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        hook.stdin.take().map(|mut input| input.write_all(payload));
        let output = hook.wait_with_output()?;
        let status = output.status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(2);
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        let mut answer = Answer { stdout, stderr, status };
        if let Ok(message) = Message::read(agent, payload) {
            // The hook has met any fault here too, and its answer says so.
            _ = self.follow(message, payload, is_genuine, &mut answer);
        }
        Ok(line.write_all(&serde_json::to_vec(&(answer.stdout, answer.stderr, answer.status))?)?)
    }

    /// Keeps up with the agent's calls.
    fn follow(&self, mut message: Message, payload: &[u8], is_genuine: bool, answer: &mut Answer) -> Result<()> {
        let is_decision = message.event == Some(Event::Decision);
        let unseen = {
            let mut notes = self.notes();
            // A call is over, or was turned down, once its outcome or its agent's next call arrives.
            let is_over = |asked: &Asked| match message.event {
                Some(Event::Decision) => asked.subagent == message.subagent && asked.id != message.id,
                Some(Event::Ran | Event::Failed | Event::Refused) => asked.id == message.id,
                Some(Event::TurnEnd) => asked.subagent == message.subagent,
                _ => false,
            };
            notes.asked.retain(|asked| asked.shell.is_some() || !is_over(asked));
            if is_genuine { std::mem::take(&mut notes.unseen) } else { Vec::new() }
        };
        // A file tool only tells the model that permission was denied.
        let is_untold =
            message.event == Some(Event::Failed) && memchr::memmem::find(payload, b"hardrail: refused").is_none();
        if is_untold && answer.stdout.is_empty() && !unseen.is_empty() {
            let context = json!({ "hookEventName": "PostToolUseFailure", "additionalContext": unseen.join("\n") });
            answer.stdout = json!({ "hookSpecificOutput": context }).to_string();
        }
        // Whoever started the hook, it passes an ask only if a person has approved that call's code.
        let goes_ahead = *answer == message.agent.answer(&Reply::default()) || is_genuine && answer.status == 0;
        let start = self.directory.to_string_lossy();
        if let Some(mut request) = (is_decision && goes_ahead).then(|| message.request(Some(&start)).ok()).flatten() {
            let (_, decision) = Guard::open(self.homes.clone(), &start, &request.call.cwd)?.judge_request(&mut request);
            if decision.verdict() == Verdict::Ask {
                let (rules, command) = (
                    decision.findings.into_iter().map(|finding| finding.rule).collect(),
                    request.call.command().map(unquoted),
                );
                self.notes().asked.push(Asked {
                    rules,
                    command,
                    id: message.id,
                    subagent: message.subagent,
                    shell: None,
                });
            }
        }
        Ok(())
    }
}

/// The agent quotes a command once more to hand it to a shell.
fn unquoted(text: &str) -> String {
    text.chars().filter(|c| !matches!(c, '\'' | '"' | '\\') && !c.is_whitespace()).collect()
}
