"""Runs the Claude Code command in its arguments, and approves each prompt that it raises."""

import json
import subprocess
import sys

command = sys.argv[1:]
prompt = command.pop(command.index("-p") + 1)
command += ["--input-format", "stream-json", "--permission-prompt-tool", "stdio"]
agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def send(message):
    print(json.dumps(message), file=agent.stdin, flush=True)


send({"type": "user", "message": {"role": "user", "content": prompt}})
for event in map(json.loads, agent.stdout):
    if event["type"] == "control_request":
        print("PROMPTED", event["request"]["input"])
        answer = {"behavior": "allow", "updatedInput": event["request"]["input"]}
        send({"type": "control_response", "response": {"subtype": "success", "request_id": event["request_id"], "response": answer}})
    elif event["type"] == "result":
        agent.stdin.close()
sys.exit(agent.wait())
