//! Where the person's files are. The wiring pins these, since a repository's settings can set the hook's environment.

use anyhow::{Context, Result, bail};
use hardrail_agents::Agent;
use hardrail_effects::path;

#[derive(Clone, Debug)]
pub struct Homes {
    pub home: String,
    /// Hardrail's own folders.
    pub config: String,
    pub state: String,
    /// Claude Code's.
    pub claude: String,
}

const FLAGS: [&str; 4] = ["--home", "--config", "--state", "--claude-config"];

impl Homes {
    /// From `pins`, which are flags and their values, and else from the environment.
    pub fn find(pins: &[String]) -> Result<Self> {
        if let Some(pair) = pins.chunks(2).find(|pair| pair.len() < 2 || !FLAGS.contains(&pair[0].as_str())) {
            bail!("the hook does not take `{}`; run `hardrail init` to wire it again", pair[0]);
        }
        let [home, config, state, claude] =
            FLAGS.map(|flag| pins.chunks(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone()));
        let variable = |name| std::env::var(name).ok().filter(|path| path.starts_with('/'));
        let home = home.or_else(|| variable("HOME")).context("HOME is not set to an absolute path")?;
        let own = |name, default| format!("{}/hardrail", variable(name).unwrap_or_else(|| format!("{home}/{default}")));
        Ok(Homes {
            config: config.unwrap_or_else(|| own("XDG_CONFIG_HOME", ".config")),
            state: state.unwrap_or_else(|| own("XDG_STATE_HOME", ".local/state")),
            claude: claude.or_else(|| variable("CLAUDE_CONFIG_DIR")).unwrap_or_else(|| format!("{home}/.claude")),
            home,
        })
    }

    /// Where `agent` keeps its configuration, by this process's environment.
    pub fn of(&self, agent: &Agent) -> String {
        let [variable, default, below] = agent.home;
        let moved = std::env::var(variable).ok().filter(|path| path.starts_with('/'));
        path::normal(&path::join(&moved.unwrap_or_else(|| path::join(&self.home, default)), below))
    }

    /// The script that `agent` is wired to.
    pub fn launcher(&self, agent: &Agent) -> String {
        format!("{}/hook-{}", self.state, agent.name)
    }

    pub fn pins(&self) -> Vec<&str> {
        FLAGS
            .into_iter()
            .zip([&self.home, &self.config, &self.state, &self.claude])
            .flat_map(|(flag, path)| [flag, path])
            .collect()
    }
}
