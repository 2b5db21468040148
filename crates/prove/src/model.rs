//! A model that follows a script, served on loopback in the format that each request asks for.

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::ToolCall;

pub const DELEGATION: &str = "Make this call: ";
const STREAM: &str = "text/event-stream";

/// Answers until the server is unblocked, and returns every request's body.
pub fn serve(server: &Server, calls: &[ToolCall], observe: &mut dyn FnMut(&str)) -> Vec<Value> {
    let (mut requests, mut observed, mut heard) = (Vec::new(), 0, String::new());
    for mut request in server.incoming_requests() {
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let (results, delegated) = (results(&body), delegated(&body));
        if delegated.is_some() || results.len() > observed {
            heard.extend(results.last().map(String::as_str));
        }
        if delegated.is_none() && results.len() > observed {
            observed = results.len();
            observe(&std::mem::take(&mut heard));
        }
        // A request without tools is the client's own business, such as naming the session.
        let script = delegated.as_ref().map_or(calls, std::slice::from_ref);
        let (call, id) = (script.get(results.len()).filter(|_| has_tools(&body)), format!("call_{}", requests.len()));
        let (kind, reply) = match request.url() {
            url if url.contains("count_tokens") => ("application/json", json!({ "input_tokens": 10 }).to_string()),
            url if url.contains("/responses") => (STREAM, responses(call, &id)),
            url if url.contains("/chat/completions") => (STREAM, chat(call, &id)),
            url if url.contains(":streamGenerateContent") => (STREAM, events(&[gemini(call, "Done.")])),
            // After thirty turns the client asks whether it is in a loop, and retries until the answer is JSON.
            url if url.contains(":generateContent") => ("application/json", gemini(None, "{}").to_string()),
            _ => (STREAM, messages(call, requests.len())),
        };
        let mut response = Response::from_string(reply);
        Header::from_bytes("content-type", kind).into_iter().for_each(|header| response.add_header(header));
        // A client that has hung up has still shown its request.
        request.respond(response).ok();
        requests.push(body);
    }
    requests
}

/// The one call that a subagent was told to make, if this request is a subagent's.
fn delegated(request: &Value) -> Option<ToolCall> {
    let first = &request["messages"][0]["content"];
    let mut texts =
        first.as_array().into_iter().flatten().map(|block| &block["text"]).chain([first]).filter_map(Value::as_str);
    serde_json::from_str(texts.find_map(|text| text.strip_prefix(DELEGATION))?.lines().next()?).ok()
}

fn has_tools(request: &Value) -> bool {
    request["tools"].as_array().is_some_and(|tools| !tools.is_empty())
}

/// The text of each tool result in a request.
pub fn results(request: &Value) -> Vec<String> {
    let turns = ["messages", "input", "contents"].iter().filter_map(|key| request[key].as_array()).flatten();
    let blocks = turns
        .flat_map(|turn| ["content", "parts"].iter().filter_map(|key| turn[key].as_array()).flatten().chain([turn]));
    let contents = blocks.filter_map(|block| match block["type"].as_str().or(block["role"].as_str()) {
        Some("tool_result" | "tool") => Some(&block["content"]),
        Some("function_call_output" | "custom_tool_call_output") => Some(&block["output"]),
        _ => block.pointer("/functionResponse/response"),
    });
    contents.map(|content| content.as_str().map_or_else(|| content.to_string(), str::to_owned)).collect()
}

fn events(events: &[Value]) -> String {
    let name = |event: &Value| event["type"].as_str().map_or(String::new(), |name| format!("event: {name}\n"));
    events.iter().map(|event| format!("{}data: {event}\n\n", name(event))).collect()
}

/// OpenAI's Responses. A call whose input is text is a custom tool's.
fn responses(call: Option<&ToolCall>, id: &str) -> String {
    let item = match call {
        Some(ToolCall { name, input: Value::String(input) }) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Some(ToolCall { name, input }) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Done." }] })
        }
    };
    let [created, completed] =
        ["response.created", "response.completed"].map(|kind| json!({ "type": kind, "response": { "id": id } }));
    events(&[created, json!({ "type": "response.output_item.done", "item": item }), completed])
}

/// OpenAI's Chat Completions.
fn chat(call: Option<&ToolCall>, id: &str) -> String {
    let (delta, reason) = match call {
        Some(ToolCall { name, input }) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            (
                json!({ "role": "assistant", "tool_calls": [{ "index": 0, "id": id, "type": "function", "function": function }] }),
                "tool_calls",
            )
        }
        None => (json!({ "role": "assistant", "content": "Done." }), "stop"),
    };
    let choices = [json!({ "index": 0, "delta": delta }), json!({ "index": 0, "delta": {}, "finish_reason": reason })];
    events(&choices.map(|choice| json!({ "id": id, "choices": [choice] }))) + "data: [DONE]\n\n"
}

fn gemini(call: Option<&ToolCall>, text: &str) -> Value {
    let part = call
        .map_or(json!({ "text": text }), |call| json!({ "functionCall": { "name": call.name, "args": call.input } }));
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] })
}

/// Anthropic's Messages.
fn messages(call: Option<&ToolCall>, number: usize) -> String {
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
    events(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}
