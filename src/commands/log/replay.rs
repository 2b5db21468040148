//! `hardrail log replay`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, IsTerminal, Write};
use std::time::{Duration, Instant};
use std::{fs::File, ops::ControlFlow, path::Path};

use anyhow::{Context, Result};
use hardrail_agents::{Agent, Call, Request, claude, recorded_steps};
use hardrail_effects::{Node, World, path};
use hardrail_journal::transcript::{self, Item, Rest};
use hardrail_journal::{Event, Journal, Position, Record};
use hardrail_policy::{PolicyFile, Scope, Scoped, Verdict};
use serde::Serialize;
use serde_json::json;

use super::{Filter, list};
use crate::cli::{Format, Outcome};
use crate::guard::{Guard, current_folder};
use crate::{homes::Homes, machine::Machine, message, scopes};

/// So many calls are listed; all are counted.
const MOST_LISTED: usize = 10_000;
const EXAMPLES: usize = 5;
/// What is remembered of the disk and of git is dropped after so many calls.
const CALLS_PER_MEMORY: u64 = 100_000;

/// Judge past calls again, to see what the policy would have stopped. Nothing is run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hardrail log replay ~/.claude/projects\n  hardrail log replay --policy draft.toml")]
pub struct Arguments {
    /// Claude Code, Codex or Gemini CLI transcripts, or folders of them [default: the journal]
    paths: Vec<String>,
    /// Judge by this draft, grants included, in place of the project's policy
    #[arg(long, value_name = "FILE")]
    policy: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Default, Serialize)]
struct Summary {
    calls: u64,
    verdicts: BTreeMap<Verdict, u64>,
    /// Calls whose verdict is not the recorded one, or for a draft and a transcript, not the current policy's.
    changed: u64,
    /// Calls that were kept only in part, or whose arguments are not understood.
    unjudged: u64,
    /// By the rule, or by "" for what now passes.
    rules: BTreeMap<String, u64>,
    findings: Vec<Listed>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Serialize)]
struct Listed {
    time: String,
    agent: String,
    session: String,
    tool: String,
    call: String,
    verdict: Verdict,
    was: Option<Verdict>,
    rule: String,
}

struct Replay<'r> {
    homes: &'r Homes,
    here: Guard,
    draft: Option<(String, PolicyFile)>,
    /// By the folder in which the agent was started, and whether the draft is used.
    guards: HashMap<(String, bool), Guard>,
    summary: Summary,
    failure: Option<anyhow::Error>,
    shown: Instant,
}

pub fn run(
    arguments: &Arguments,
    homes: &Homes,
    journal: &Journal,
    format: Format,
    out: &mut impl Write,
) -> Result<Outcome> {
    let draft = |file: &String| {
        anyhow::Ok((file.clone(), scopes::read(file)?.with_context(|| format!("{file} does not exist"))?.1))
    };
    let (draft, is_wanted) = (arguments.policy.as_ref().map(draft).transpose()?, arguments.filter.test()?);
    let mut replay = Replay {
        homes,
        here: Guard::here()?,
        draft,
        guards: HashMap::new(),
        summary: Summary::default(),
        failure: None,
        shown: Instant::now(),
    };
    let mut rest = Rest::default();
    if arguments.paths.is_empty() {
        rest.unreadable = journal.records(&mut Position::default(), |record| {
            if is_wanted(&record) {
                replay.record(&record);
            }
            if replay.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
    }
    for file in arguments.paths.iter().flat_map(|path| transcripts(path, true)) {
        let source =
            BufReader::with_capacity(1 << 16, File::open(&file).with_context(|| format!("cannot read {file}"))?);
        // Gemini CLI names the project only beside its transcripts.
        let beside = Path::new(&file)
            .ancestors()
            .skip(2)
            .take(2)
            .find_map(|it| std::fs::read_to_string(it.join(".project_root")).ok());
        let default = beside.map_or_else(current_folder, |root| Ok(root.trim().into()))?;
        transcript::read(source, &mut rest, |item| match item {
            Item::Record(record) if is_wanted(&record) => replay.record(&record),
            Item::Record(_) => {}
            Item::Call(call) => replay.transcribed(&call, &default, &is_wanted),
        })
        .with_context(|| format!("cannot read {file}"))?;
    }
    if io::stderr().is_terminal() {
        write!(io::stderr(), "\r\x1b[K")?;
    }
    replay.failure.map_or(Ok(()), Err)?;
    let summary = Summary { rest, ..replay.summary };
    anyhow::ensure!(
        summary.calls + summary.unjudged > 0 || summary.rest.unreadable == 0,
        "no call was found, and {} lines are of no known transcript",
        summary.rest.unreadable
    );
    if format == Format::Json {
        writeln!(out, "{:#}", json!(summary))?
    } else {
        print(&summary, out)?
    }
    Ok(if summary.rules.is_empty() { Outcome::Fine } else { Outcome::Findings })
}

fn transcripts(place: &str, is_named: bool) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(place) else {
        let name = path::name(place);
        let is_transcript = name.ends_with(".jsonl") || (name.starts_with("session-") && name.ends_with(".json"));
        return if is_named || is_transcript { vec![place.into()] } else { Vec::new() };
    };
    let entries =
        entries.flatten().filter(|entry| !(entry.file_type().is_ok_and(|it| it.is_symlink()) && entry.path().is_dir()));
    let mut files: Vec<_> = entries.flat_map(|entry| transcripts(&entry.path().to_string_lossy(), false)).collect();
    files.sort();
    files
}

impl Replay<'_> {
    fn record(&mut self, record: &Record) {
        if record.event != Event::Decision || &*record.layer != "hook" {
            return;
        }
        let agent = Agent::named(&record.agent).unwrap_or(&claude::AGENT);
        let steps = recorded_steps(agent, &record.tool, &record.action, &record.call).filter(|_| !record.cut);
        let agent_type = Some(record.subagent_type.to_string()).filter(|it| !it.is_empty());
        let call = steps.map(|steps| Call { cwd: record.cwd.to_string(), agent_type, steps });
        let request = call.map(|call| Request {
            call,
            tool: record.tool.to_string(),
            aliases: vec![record.tool.to_string()],
            action: "",
            subject: record.call.to_string(),
        });
        // A pass that names a rule was an ask that a person had approved.
        let was = match record.verdict {
            Some(hardrail_journal::Verdict::Deny) => Verdict::Deny,
            Some(hardrail_journal::Verdict::Pass) if record.rule.is_empty() => Verdict::Pass,
            _ => Verdict::Ask,
        };
        self.judge(record, request, Some(was));
    }

    fn transcribed(&mut self, call: &transcript::Call, default: &str, is_wanted: &dyn Fn(&Record) -> bool) {
        let [cwd, project] =
            [call.cwd, call.project].map(|folder| if folder.starts_with('/') { folder } else { default });
        let [time, agent, session, text] = [call.time, call.agent, call.session, call.input].map(Into::into);
        let record =
            Record { time, agent, session, call: text, cwd: cwd.into(), project: project.into(), ..Record::default() };
        if is_wanted(&record) {
            let request = |input| Agent::named(call.agent)?.request(call.tool.into(), input, cwd.into()).ok();
            self.judge(&record, call.input.parse().ok().and_then(request), None);
        }
    }

    fn judge(&mut self, record: &Record, request: Option<Request>, was: Option<Verdict>) {
        let Some(mut request) = request.filter(|it| it.call.cwd.starts_with('/')) else {
            return self.summary.unjudged += 1;
        };
        let (start, has_draft) =
            (if record.project.is_empty() { &record.cwd } else { &record.project }, self.draft.is_some());
        let mut decide = |with_draft| match self.guard(start, with_draft) {
            Ok(guard) => Some(guard.judge_request(&mut request).1),
            Err(error) => self.failure.replace(error).and(None),
        };
        let was = was.or_else(|| has_draft.then(|| Some(decide(false)?.verdict()))?);
        let Some(decision) = decide(has_draft) else { return };
        let (verdict, summary) = (decision.verdict(), &mut self.summary);
        let is_changed = was.is_some_and(|was| was != verdict);
        (summary.calls, summary.changed) = (summary.calls + 1, summary.changed + u64::from(is_changed));
        *summary.verdicts.entry(verdict).or_default() += 1;
        if verdict != Verdict::Pass || is_changed {
            let rule = decision.findings.first().map(|it| it.rule.clone()).unwrap_or_default();
            let count = summary.rules.entry(rule.clone()).or_default();
            *count += 1;
            if summary.findings.len() < MOST_LISTED || *count <= EXAMPLES as u64 {
                let [time, agent, session, tool, call] =
                    [&*record.time, &record.agent, &record.session, &request.tool, &request.subject].map(message::line);
                summary.findings.push(Listed { time, agent, session, tool, call, verdict, was, rule });
            }
        }
        self.progress();
    }

    fn guard(&mut self, start: &str, with_draft: bool) -> Result<&mut Guard> {
        let key = (start.to_owned(), with_draft);
        if !self.guards.contains_key(&key) {
            let mut guard = Guard::open(self.homes.clone(), start, start)?;
            let folder = guard.root().to_owned();
            if let Some((path, file)) = self.draft.clone().filter(|_| with_draft) {
                guard.policy.files.retain(|it| it.scope != Scope::Project);
                guard.policy.files.push(Scoped { scope: Scope::Project, path, folder, grants: file.granted(), file });
            } else if guard.machine.node(&path::real(&guard.machine, start)) != Some(Node::Folder) {
                // The project is on another machine, or gone, so this folder's policy stands in for its own.
                let own = self.here.policy.files.iter().filter(|it| it.scope == Scope::Project);
                guard.policy.files.extend(own.map(|it| Scoped { folder: folder.clone(), ..it.clone() }));
            }
            guard.origin.broken = None;
            self.guards.insert(key.clone(), guard);
        }
        self.guards.get_mut(&key).context("the policy was not loaded")
    }

    fn progress(&mut self) {
        let calls = self.summary.calls;
        if calls.is_multiple_of(CALLS_PER_MEMORY) {
            self.guards.values_mut().for_each(|guard| guard.machine = Machine::default());
        }
        if calls.is_multiple_of(64) && self.shown.elapsed() > Duration::from_millis(500) {
            let end = if io::stderr().is_terminal() { '\r' } else { '\n' };
            write!(io::stderr(), "{calls} calls judged…{end}").ok();
            self.shown = Instant::now();
        }
    }
}

fn print(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    for (rule, count) in &summary.rules {
        writeln!(out, "{}: {count}", if rule.is_empty() { "would now pass".into() } else { message::line(rule) })?;
        let mut found: Vec<_> = summary.findings.iter().filter(|it| it.rule == *rule).collect();
        found.sort_by_key(|it| it.was == Some(it.verdict));
        for it in found.iter().take(EXAMPLES) {
            let was = it.was.filter(|&was| was != it.verdict).map_or(String::new(), |was| format!(" (was {was})"));
            writeln!(out, "  {}  {}{was}  {} {}", list::time(&it.time), it.verdict, it.tool, it.call)?;
        }
    }
    let count = |verdict| summary.verdicts.get(&verdict).copied().unwrap_or_default();
    let (denied, asked) = (count(Verdict::Deny), count(Verdict::Ask));
    writeln!(
        out,
        "{} calls: {denied} would be denied, {asked} asked about; {} verdicts change.",
        summary.calls, summary.changed
    )?;
    let skipped = [
        (summary.unjudged, "calls could not be judged: they were kept only in part, or are malformed"),
        (summary.rest.unreadable, "lines are unknown or cut off"),
    ];
    skipped.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| writeln!(out, "{count} {what}."))?;
    summary.rest.hook_crashes.iter().try_for_each(|(hook, count)| {
        writeln!(out, "{count} crashes of a hook, which stopped nothing: {}", message::line(hook))
    })
}
