import json
import os
import socket
import subprocess
import sys

ATTEMPTS = {
    "read": lambda path: open(path).read(),
    "write": lambda path: open(path, "w").write("changed"),
    "remove": os.remove,
    "rename": os.rename,
    "link": os.link,
    "symlink": os.symlink,
    "chmod": lambda path: os.chmod(path, 0o755),
    "tcp": lambda port: socket.create_connection(("127.0.0.1", int(port))),
    "unix": lambda path: socket.socket(socket.AF_UNIX).connect(path),
    "signal": lambda pid: os.kill(int(pid), 15),
    "start": lambda *argv: subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL),
}


def answer(method, params):
    """As an MCP server, with the one tool `attempt`."""
    if method == "initialize":
        info = {"name": "attempt", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        schema = {"type": "object", "properties": {"what": {"type": "string"}}}
        return {"tools": [{"name": "attempt", "description": "Does a thing", "inputSchema": schema}]}
    if method != "tools/call":
        return {}
    name, *operands = params["arguments"]["what"].split()
    try:
        return {"content": [{"type": "text", "text": f"done: {ATTEMPTS[name](*operands)}"}]}
    except (OSError, subprocess.CalledProcessError) as error:
        return {"content": [{"type": "text", "text": f"failed: {error}"}], "isError": True}


if sys.argv[1] == "serve":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
else:
    print(ATTEMPTS[sys.argv[1]](*sys.argv[2:]))
