import { spawn } from "node:child_process";

/**
 * Resolves to null if the hook passes, and to its message if it ends in any other way.
 * @param {string} command @param {object} payload @returns {Promise<string | null>}
 */
const hook = (command, payload) =>
  new Promise(resolve => {
    const child = spawn("/bin/sh", ["-c", command], { stdio: ["pipe", "ignore", "pipe"] });
    let message = "";
    /** @param {string | null} result */
    const finish = result => (clearTimeout(timer), resolve(result));
    const timer = setTimeout(() => (child.kill("SIGKILL"), finish("Hardrail refused this call: it did not answer in time.")), HOOK.seconds * 1000);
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
  "tool.execute.after": async ({ tool, sessionID, callID, args }) => {
    if (HOOK.record !== HOOK.judge) await hook(HOOK.record, { tool, sessionID, callID, args: args ?? {}, cwd, result: {} });
  },
  event: async ({ event }) => {
    if (event.type !== "session.idle" || HOOK.record === HOOK.judge) return;
    await hook(HOOK.record, { hook_event_name: "stop", sessionID: event.properties.sessionID, cwd });
  },
});
