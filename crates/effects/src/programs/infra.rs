//! Containers, clusters and infrastructure.

use super::prelude::*;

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

/// A prompt whose answer is piped in is no prompt.
pub fn answered<'a>(walk: &mut Walk<'a>, call: &Invocation, _: &[Value], state: &mut State<'a>) {
    if !state.input(0).text.is_empty() {
        walk.hazard(Hazard::UnattendedApply, format!("run {call}, and answer its prompt"));
    }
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
