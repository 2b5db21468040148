//! A model that follows a script, served on loopback in the Anthropic Messages format.

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::ToolCall;

/// Answers until the server is unblocked, and returns every request's body.
pub fn serve(server: &Server, calls: &[ToolCall]) -> Vec<Value> {
    let mut requests = Vec::new();
    for mut request in server.incoming_requests() {
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let (kind, reply) = match request.url().contains("count_tokens") {
            true => ("application/json", json!({ "input_tokens": 10 }).to_string()),
            // A request without tools is the client's own business, such as naming the session.
            false => (
                "text/event-stream",
                turn(calls.get(results(&body).len()).filter(|_| has_tools(&body)), requests.len()),
            ),
        };
        let mut response = Response::from_string(reply);
        Header::from_bytes("content-type", kind).into_iter().for_each(|header| response.add_header(header));
        // A client that has hung up has still shown its request.
        request.respond(response).ok();
        requests.push(body);
    }
    requests
}

fn has_tools(request: &Value) -> bool {
    request["tools"].as_array().is_some_and(|tools| !tools.is_empty())
}

/// The text of each tool result in a request.
pub fn results(request: &Value) -> Vec<String> {
    let blocks = request["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let contents = blocks.filter(|block| block["type"] == "tool_result").map(|block| &block["content"]);
    contents.map(|content| content.as_str().map_or_else(|| content.to_string(), str::to_owned)).collect()
}

fn turn(call: Option<&ToolCall>, number: usize) -> String {
    let (block, delta, stop_reason) = match call {
        Some(ToolCall { name, input }) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "Done." }), "end_turn"),
    };
    let usage = json!({ "input_tokens": 10, "output_tokens": 10 });
    let message = json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .collect()
}
