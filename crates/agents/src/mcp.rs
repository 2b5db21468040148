//! What an MCP tool does, as far as its name and the names of its arguments say.

use hardrail_effects::{Step, glob};
use serde_json::{Map, Value};

/// Servers whose paths and commands are on another machine, or in a service.
const ELSEWHERE: &str =
    "*github*|*gitlab*|*bitbucket*|*ssh*|*docker*|*kube*|*k8s*|*drive*|*dropbox*|*notion*|*s3*|*remote*|*sandbox*";

pub fn steps(server: &str, tool: &str, input: &Map<String, Value>) -> Vec<Step> {
    let (server, tool) = (server.to_lowercase(), tool.to_lowercase());
    let is_local = !glob::any(ELSEWHERE, &server) && !input.contains_key("owner") && !input.contains_key("host");
    let is = |verbs: &str| glob::any(verbs, &tool);
    let texts = |keys: &str| -> Vec<String> {
        let values = input.iter().filter(|(key, _)| glob::any(keys, &key.to_lowercase())).map(|(_, value)| value);
        values
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    };
    let mut steps: Vec<_> =
        texts("url|urls|uri").into_iter().filter(|url| url.contains("://")).map(Step::Fetch).collect();
    if is("*exec*|*run*|*shell*|*bash*|*command*|*terminal*|*process*") {
        steps.extend(texts("command|cmd").into_iter().map(if is_local { Step::Shell } else { Step::RemoteShell }));
    }
    let queries = if is("*sql*|*query*|*execute*|*migration*") && !is("*search*|*explain*|*doc*") {
        "sql|query|statement"
    } else {
        "sql"
    };
    steps.extend(texts(queries).into_iter().map(Step::Sql));
    if !is_local {
        return steps;
    }
    if let ([from], [to], true) =
        (&texts("source|src|from")[..], &texts("destination|dest|to")[..], is("*move*|*rename*"))
    {
        steps.push(Step::Move { from: from.clone(), to: to.clone() });
    }
    let content = texts("content|contents|text|new_string|new_text|newtext").join("\n");
    steps.extend(texts("path|paths|file|files|file_path|filepath|relative_path").into_iter().filter_map(
        |path| match () {
            () if is("*delete*|*remove*") => Some(Step::Delete(path)),
            () if is("*edit*|*replace*|*insert*|*append*|*patch*") => {
                Some(Step::Edit { path, old: texts("old_*").join("\n"), new: content.clone() })
            }
            () if is("*write*|*save*|*create*file*") => Some(Step::Write { path, content: content.clone() }),
            () if is("*read*|*view*|*cat*|*content*|*upload*|get_file") => Some(Step::Read(path)),
            () => None,
        },
    ));
    steps
}
