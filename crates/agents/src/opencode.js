import { spawn } from "node:child_process";

/**
 * Resolves to null if the hook passes, and to its message if it ends in any other way.
 * @param {string} command @param {object} payload @param {(text: string) => void} [hear] @returns {Promise<string | null>}
 */
const hook = (command, payload, hear = () => {}) =>
  new Promise(resolve => {
    const child = spawn("/bin/sh", ["-c", command], { stdio: ["pipe", "pipe", "pipe"] });
    child.stdout.setEncoding("utf8").on("data", hear);
    let message = "";
    /** @param {string | null} result */
    const finish = result => (clearTimeout(timer), resolve(result));
    const timer = setTimeout(() => (child.kill("SIGKILL"), finish("Hardrail refused this call: it did not answer in time.")), HOOK.seconds * (command === HOOK.judge ? 1000 : 10000));
    child.stderr.on("data", text => (message += text));
    child.stdin.on("error", () => {});
    child.on("error", error => finish(`Hardrail refused this call: ${error}`));
    child.on("close", status => {
      if (status === 0 && message) console.error(message);
      finish(status === 0 ? null : message || "Hardrail refused this call: it failed.");
    });
    child.stdin.end(JSON.stringify(payload));
  });

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Hardrail = async ({ directory: cwd }) => ({
  "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
    const refusal = await hook(HOOK.judge, { tool, sessionID, callID, args: args ?? {}, cwd });
    if (refusal !== null) throw new Error(refusal);
  },
  "chat.message": async ({ sessionID }) => {
    if (HOOK.record !== HOOK.judge) await hook(HOOK.record, { hook_event_name: "UserPromptSubmit", sessionID, cwd });
  },
  "tool.execute.after": async ({ tool, sessionID, callID, args }, output) => {
    if (HOOK.record === HOOK.judge) return;
    let answer = "";
    await hook(HOOK.record, { tool, sessionID, callID, args: args ?? {}, cwd, result: output }, text => (answer += text));
    const { result, remark } = JSON.parse(answer || "{}");
    Object.assign(output, result);
    if (remark && Array.isArray(output.content)) output.content.push({ type: "text", text: remark });
    else if (remark) output.output += `\n\n${remark}`;
  },
  event: async ({ event }) => {
    if (event.type !== "session.idle" || HOOK.record === HOOK.judge) return;
    await hook(HOOK.record, { hook_event_name: "stop", sessionID: event.properties.sessionID, cwd });
  },
});
