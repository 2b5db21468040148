//! Which hosts are open, by the policy alone.

use std::net::IpAddr;

use hardrail_effects::{Action, Endpoint, Match};
use hardrail_policy::{Finding, HostPattern, Places, Policy, Scene, Verdict, decide};

use super::{agent::Agent, paths::Paths};
use crate::machine::Machine;

const UNLISTED: &str = "sandbox/network";

pub struct Hosts {
    policy: Policy,
    /// Without `only`, which lists names: it says nothing of their addresses, nor of an agent's need of its model.
    denials: Policy,
    places: Places,
    granted: Vec<HostPattern>,
    model: Vec<HostPattern>,
    /// For the agent's own process alone.
    sign_in: Vec<HostPattern>,
}

impl Hosts {
    pub fn new(paths: &Paths, agent: Option<&Agent>) -> Self {
        let granted = paths.policy.granting().flat_map(|it| {
            it.grants.sandbox.connect.iter().chain(it.grants.credentials.values().flat_map(|it| &it.hosts))
        });
        Hosts {
            granted: granted.cloned().collect(),
            model: agent.map(Agent::model).unwrap_or_default(),
            sign_in: agent.map(Agent::sign_in).unwrap_or_default(),
            policy: paths.policy.clone(),
            denials: paths.for_tools.clone(),
            places: paths.places.clone(),
        }
    }

    /// All that anything inside may reach, unless a rule objects.
    pub fn listed(&self) -> impl Iterator<Item = &HostPattern> {
        self.model.iter().chain(&self.granted)
    }

    /// What stands against reaching `to`, strictest first. A missing grant is an ask.
    pub fn findings(&self, to: &Endpoint, is_agent: &dyn Fn() -> bool) -> Vec<Finding> {
        let is_needed = self.model.iter().chain(&self.sign_in).any(|it| covers(it, to)) && is_agent();
        let mut findings = self.by_rules(if is_needed { &self.denials } else { &self.policy }, to);
        if !is_needed && !self.listed().any(|it| covers(it, to)) {
            let reason =
                if to.is_loopback() { "That port is served outside the sandbox." } else { "No grant names it." };
            findings.push(unlisted(to, reason.into()));
        }
        findings
    }

    /// What stands against an open `name` leading to `address`.
    pub fn address_findings(&self, name: &Endpoint, address: &Endpoint) -> Vec<Finding> {
        if name == address {
            return Vec::new();
        }
        let mut findings = self.by_rules(&self.denials, address);
        if name.host != "localhost" && is_internal(address) && !self.listed().any(|it| covers(it, address)) {
            let reason = format!("{} leads there, and it is this machine or a private network.", name.host);
            findings.push(unlisted(address, reason));
        }
        findings
    }

    fn by_rules(&self, policy: &Policy, to: &Endpoint) -> Vec<Finding> {
        let scene = Scene { world: &Machine::default(), places: &self.places, agent_type: None };
        decide(policy, &scene, &[Action::Connect(to.clone()).into()]).findings
    }
}

fn is_internal(endpoint: &Endpoint) -> bool {
    endpoint.is_loopback() || endpoint.host.parse::<IpAddr>().is_ok_and(hardrail_proxy::is_internal)
}

/// `*` is the internet. It is not this machine, nor a private network.
fn covers(grant: &HostPattern, to: &Endpoint) -> bool {
    let reaches = match grant.parsed.0.host.split_once('*') {
        Some(("", _)) => !is_internal(to),
        // `10.*` is a network, and not `10.example.com`.
        Some((start, _)) if start.chars().all(|c| c.is_ascii_digit() || c == '.') => to.host.parse::<IpAddr>().is_ok(),
        _ => true,
    };
    reaches && grant.parsed.matches(to) == Match::Yes
}

fn unlisted(to: &Endpoint, reason: String) -> Finding {
    Finding {
        verdict: Verdict::Ask,
        rule: UNLISTED.into(),
        source: None,
        detail: format!("connect to {to}"),
        reason: Some(reason),
        instead: Some(super::supervisor::grant("connect", &pattern_for(to))),
        script: None,
        span: Default::default(),
    }
}

pub fn is_unlisted(finding: &Finding) -> bool {
    finding.source.is_none() && finding.rule == UNLISTED
}

/// As a policy would grant it. A name on the web needs no port.
pub fn pattern_for(to: &Endpoint) -> String {
    let is_web = matches!(to.port, Some(80 | 443)) && !is_internal(to);
    to.port.filter(|_| !is_web).map_or(host_for(to), |port| format!("{}:{port}", host_for(to)))
}

pub fn host_for(to: &Endpoint) -> String {
    match to.host.as_str() {
        _ if to.is_loopback() => "localhost".into(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.into(),
    }
}

#[test]
fn a_wildcard_opens_no_internal_address() {
    let covered = |grant: &str, host| covers(&grant.parse().unwrap(), &Endpoint::new(host, Some(80)));
    for (grant, host) in [("*", "a.test"), ("*", "203.0.113.1"), ("10.*", "10.0.0.1"), ("localhost:80", "::1")] {
        assert!(covered(grant, host), "{grant} {host}");
    }
    for (grant, host) in [("*", "localhost"), ("*:80", "169.254.169.254"), ("*.*", "10.0.0.1"), ("10.*", "10.a.test")] {
        assert!(!covered(grant, host), "{grant} {host}");
    }
}
