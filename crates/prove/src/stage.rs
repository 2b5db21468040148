//! Runs an agent where it can reach nothing but the scripted model.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, path::Path, thread};

use anyhow::{Context, Result, anyhow, bail};
use hardrail_sandbox::isolate;

use crate::{Performance, Script, model};

const MANAGED: [&str; 5] =
    ["/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/github-copilot", "/etc/opencode"];
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Moves this process into private namespaces for good, so it must be one of its own, with a single thread.
pub fn perform(script: &Script) -> Result<Performance> {
    isolate::enter().context("cannot make private user, mount and network namespaces")?;
    for managed in MANAGED.iter().map(Path::new).filter(|folder| !script.managed && folder.exists()) {
        isolate::cover(managed).context("cannot hide the managed settings")?;
    }
    perform_here(script, &mut |_| ())
}

/// For a caller that is isolated already. After each call, `observe` gets all that the model was told of it.
pub fn perform_here(script: &Script, observe: &mut (dyn FnMut(&str) + Send)) -> Result<Performance> {
    let (program, arguments) = script.command.split_first().context("the script names no agent")?;
    let scratch = script.home.join(".cache/stage");
    fs::create_dir_all(&scratch)?;
    let server = tiny_http::Server::http("127.0.0.1:0").map_err(|error| anyhow!("cannot serve the model: {error}"))?;
    let (stdout, stderr) = (scratch.join("stdout"), scratch.join("stderr"));
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&script.cwd).env_clear().env("HOME", &script.home).env("SHELL", "/bin/bash");
    script.client.direct(&mut command, script, &scratch, &format!("http://{}", server.server_addr()))?;
    let mut agent = command
        .envs(&script.environment)
        .stdin(Stdio::null())
        .stdout(fs::File::create(&stdout)?)
        .stderr(fs::File::create(&stderr)?)
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    let (status, requests) = thread::scope(|scope| {
        let model = scope.spawn(|| model::serve(&server, &script.calls, observe));
        let status = wait(&mut agent, TIME_LIMIT + Duration::from_secs(2) * script.calls.len() as u32);
        server.unblock();
        (status, model.join())
    });
    let requests = requests.map_err(|_| anyhow!("the scripted model failed"))?;
    let results = requests.iter().map(model::results).max_by_key(Vec::len).unwrap_or_default();
    Ok(Performance {
        status: status?,
        requests,
        results,
        stdout: fs::read_to_string(stdout)?,
        stderr: fs::read_to_string(stderr)?,
    })
}

fn wait(agent: &mut std::process::Child, limit: Duration) -> Result<Option<i32>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = agent.try_wait()? {
            return Ok(status.code());
        }
        thread::sleep(Duration::from_millis(10));
    }
    agent.kill().and_then(|()| agent.wait())?;
    bail!("the agent did not finish in {} s", limit.as_secs())
}
