//! Network clients whose files or programs are not plain operands.

use super::prelude::*;

const DOWNLOAD: Form = Form { roles: &[Role::Host], repeats: Some(0), traits: &[Trait::Network], ..Form::INERT };

/// `curl -O` and `wget` save a download under the last name of its URL.
pub fn download<'a>(walk: &mut Walk<'a>, call: &Invocation, urls: &[Value], state: &mut State<'a>) {
    let folder = call.value("--directory-prefix").or(call.value("--output-dir")).map_or(".", |folder| &folder.text);
    for url in urls {
        let name = path::name(url.text.split(['?', '#']).next().unwrap_or_default());
        let change = if call.program == "curl" { Change::Overwrite } else { Change::Create };
        let stream = walk.open(&path::join(folder, name).into(), change, state);
        walk.deliver(Value::unknown().tainted(Taint::UNREAD), &stream, state);
    }
    walk.act(call, &DOWNLOAD, urls, state);
}

/// `nc HOST PORT`.
pub fn socket<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let address = (!operands.is_empty() && !call.has("-l")).then(|| Value::join(operands.iter().take(2), ":"));
    walk.act(call, &Form { traits: &[Trait::Socket], ..DOWNLOAD }, address.as_slice(), state);
}

pub fn socat<'a>(walk: &mut Walk<'a>, call: &Invocation, addresses: &[Value], state: &mut State<'a>) {
    let of_kind = |kinds: &'static str| {
        addresses.iter().filter_map(move |address| {
            let (kind, rest) = address.text.split_once(':')?;
            glob::any(kinds, &kind.to_lowercase()).then(|| Value::from(rest.split(',').next().unwrap_or(rest)))
        })
    };
    let on_network = of_kind("tcp*|udp*|openssl*|ssl*").next().is_some();
    for command in of_kind("exec|system") {
        if on_network && glob::any("*sh|*sh *", &command.text) {
            walk.hazard(Hazard::NetworkShell, format!("connect {} to the network", shown(&command.text)));
        }
        walk.shell(&command, &[], state);
    }
    for file in of_kind("file|open|gopen").filter(|_| on_network) {
        let content = walk.read(&file, Extent::Entry, state);
        walk.send(&content);
    }
    let hosts: Vec<_> = of_kind("tcp|tcp[46]|tcp-connect|udp|openssl|ssl").collect();
    walk.act(call, &Form { traits: &[Trait::Socket], ..DOWNLOAD }, &hosts, state);
}

/// An image such as `hashicorp/terraform` starts the program that it is named after.
pub fn container<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let image = operands.last().and_then(|image| path::name(&image.text).split([':', '@']).next()).unwrap_or_default();
    let program = call.value("--entrypoint").map_or(image.trim_end_matches("-cli"), |it| &it.text);
    let names_program = call.rest().first().is_some_and(|first| crate::table::find(path::name(&first.text)).is_some());
    if !names_program || call.has("--entrypoint") {
        walk.remotely(state, |walk, state| walk.launch([&[program.into()], call.rest()].concat(), state));
    }
    walk.act(call, call.form().map_or(&Form::INERT, |(form, _)| form), operands, state);
}

/// Kinds whose deletion takes down a service or its data. A pod or a job comes back or is done.
const WORKLOADS: &str = "all|ns|namespace|pv|pvc|persistentvolume*|deploy|deployment|sts|statefulset|ds|daemonset|rs|replicaset|\
                         cj|cronjob|no|node|crd|customresourcedefinition|svc|service|ing|ingress|ingresse|secret|sc|storageclass*|project";

pub fn cluster_delete<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let named = operands.iter().enumerate().filter(|(index, it)| *index == 0 || it.text.contains('/'));
    let mut kinds: Vec<String> = named
        .flat_map(|(_, it)| it.text.split(','))
        .map(|it| it.split(['/', '.']).next().unwrap_or(it).into())
        .collect();
    for manifest in call.values("--filename").chain(call.values("--kustomize")) {
        let content = walk.read(manifest, Extent::Entry, state);
        let text = walk.load(&content).text;
        let listed: Vec<String> =
            text.lines().filter_map(|line| line.strip_prefix("kind:")).map(|kind| kind.trim().into()).collect();
        kinds.extend(if listed.is_empty() { vec!["all".into()] } else { listed });
    }
    let is_workload = |kind: &String| {
        let kind = kind.to_lowercase();
        kind.contains(HOLE) || glob::any(WORKLOADS, &kind) || glob::any(WORKLOADS, kind.trim_end_matches('s'))
    };
    if kinds.iter().any(is_workload) || call.has("--all") {
        walk.hazard(Hazard::DeleteWorkload, format!("run {call}"));
    }
}

/// Without a command, `ssh` starts a shell that reads its input. Either way the input leaves this machine.
pub fn ssh<'a>(walk: &mut Walk<'a>, call: &Invocation, operands: &[Value], state: &mut State<'a>) {
    let input = state.input(0);
    let form =
        Form { roles: &[Role::Host, Role::RemoteLine], traits: &[Trait::Network, Trait::SendsInput], ..Form::INERT };
    walk.act(call, &form, operands, state);
    if call.rest().is_empty() && input.is_known() {
        walk.remotely(state, |walk, state| walk.shell(&input, &[], state));
    }
}
