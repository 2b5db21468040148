"""A small internet in the caller's own network and mount namespaces. It runs a bash script there, without privileges.

Each request and DNS query that arrives is a line of $DATA/log.
"""
import base64, gzip, hashlib, http.server, io, json, os, select, socket, ssl, struct, subprocess, sys, tarfile, threading, time, zipfile

from pip._internal.models.index import PyPI

HOME = os.environ["HOME"]
DATA = HOME + "/.cache/internet"
PUBLIC, PRIVATE = "203.0.113.10", "10.9.9.9"
REAL = "real-0123456789-do-not-show"
# The clients' own defaults, which lead to this script's server like every other name.
NPM = subprocess.check_output("npm config get registry --logs-max=0 --no-update-notifier".split(), cwd="/", text=True).split("/")[2]
IN_DNS = dict.fromkeys(f"""granted.test other.test api.test forged.test github.com api.github.com {NPM} {PyPI.netloc}
    api.anthropic.com platform.claude.com""".split(), PUBLIC) | {"inward.test": PRIVATE, "loop.test": "127.0.0.1"}
IN_HOSTS = ["listed.test", "unlisted.test", "listed-api.test"]
os.makedirs(DATA, exist_ok=True)


def sh(command):
    subprocess.run(command, shell=True, check=True, cwd=DATA, capture_output=True, env={"PATH": "/usr/bin:/usr/sbin:/bin:/sbin"})


def note(line):
    with open(DATA + "/log", "a") as log:
        log.write(line + "\n")


def background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def serve_names(server):
    while True:
        query, client = server.recvfrom(512)
        end, labels = 12, []
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode())
            end += 1 + query[end]
        note("DNS " + ".".join(labels))
        address = IN_DNS.get(".".join(labels))
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(address) if address and query[end + 2] == 1 else b""
        server.sendto(query[:2] + struct.pack(">5H", 0x8180 if address else 0x8183, 1, bool(record), 0, 0) + query[12 : end + 5] + record, client)


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "")
        for name, text in dict(METADATA="Metadata-Version: 2.1\nName: tiny\nVersion: 1\n", RECORD="", WHEEL="Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n").items():
            archive.writestr("tiny-1.dist-info/" + name, text)
    return data.getvalue()


def tarball():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        text, entry = b'{"name": "tiny", "version": "1.0.0"}', tarfile.TarInfo("package/package.json")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return data.getvalue()


def model(request):
    """Has the agent run ~/task.sh, and logs what that printed."""
    results = [it for turn in request["messages"] if isinstance(turn["content"], list) for it in turn["content"] if it["type"] == "tool_result"]
    for result in results:
        note("RESULT " + json.dumps(result["content"]))
    calls = request.get("tools") and not results
    block = dict(type="tool_use", id="toolu_1", name="Bash", input={}) if calls else dict(type="text", text="")
    delta = dict(type="input_json_delta", partial_json='{"command": "bash ~/task.sh"}') if calls else dict(type="text_delta", text="All done.")
    usage = dict(input_tokens=1, output_tokens=1)
    events = [
        dict(type="message_start", message=dict(id=f"msg_{len(results)}", type="message", role="assistant", model="scripted", content=[], usage=usage)),
        dict(type="content_block_start", index=0, content_block=block),
        dict(type="content_block_delta", index=0, delta=delta),
        dict(type="content_block_stop", index=0),
        dict(type="message_delta", delta=dict(stop_reason="tool_use" if calls else "end_turn"), usage=usage),
        dict(type="message_stop"),
    ]
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)


class Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def send(self, body, kind="text/plain", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def do_CONNECT(self):
        note(f"RELAY {self.path} {self.headers['Proxy-Authorization']}")
        far = socket.create_connection((PUBLIC, self.path.split(":")[1]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        ends, self.close_connection = {far: self.connection, self.connection: far}, True
        while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
            ends[ready].sendall(data)

    def answer(self):
        host, (path, _, query) = self.headers["Host"], self.path.partition("?")
        login = self.headers["Authorization"] or self.headers["X-Api-Key"] or "-"
        plain = base64.b64decode(login[6:]).decode() if login.startswith("Basic ") else login
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        note(f"{self.command} {host} {path} {plain}")
        if ".git/" in path:
            if "private" in path and plain != "dev:" + REAL:
                return self.send("", status=401, WWW_Authenticate="Basic")
            cgi = dict(GIT_PROJECT_ROOT=DATA, GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="dev", PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers["Content-Type"] or "")
            head, _, body = subprocess.run(["/usr/bin/git", "http-backend"], env=cgi, input=body, capture_output=True).stdout.partition(b"\r\n\r\n")
            self.send(body, head.decode().split("Content-Type: ")[1].split("\r")[0])
        elif self.headers["Upgrade"]:
            accept = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
            self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(accept))
            length, key = self.rfile.read(2)[1] & 127, self.rfile.read(4)
            text = bytes(byte ^ key[at % 4] for at, byte in enumerate(self.rfile.read(length))) + b" " + login.encode()
            self.wfile.write(bytes([0x81, len(text)]) + text)
            self.rfile.read(2)
            self.close_connection = True
        elif path == "/stream":
            # The end comes only once the client has shown that it got the beginning.
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            while not os.path.exists(HOME + "/project/got-" + query):
                time.sleep(0.01)
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        elif path == "/echo":
            self.send(f"{login} {plain}\n", X_Echo=login)
        elif path == "/zipped":
            self.send(gzip.compress(login.encode()), Content_Encoding="gzip")
        elif path == "/away":
            self.send("", status=302, Location="https://granted.test/landed")
        elif path == "/simple/tiny/":
            self.send('<a href="/tiny-1-py3-none-any.whl">tiny</a>', "text/html")
        elif path.endswith((".whl", ".tgz")):
            self.send(wheel() if path.endswith(".whl") else tarball(), "application/octet-stream")
        elif path == "/tiny":
            version = dict(name="tiny", version="1.0.0", dist=dict(tarball=f"https://{host}/tiny.tgz"))
            self.send(json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}), "application/json")
        elif path == "/v1/messages":
            self.send(model(json.loads(body)), "text/event-stream")
        elif path == "/v1/oauth/token":
            self.send(json.dumps(dict(access_token="renewed-login", refresh_token="next", expires_in=99999, scope="user:inference user:profile")), "application/json")
        else:
            self.send(json.dumps({"hello": host}) + "\n", "application/json")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_):
        pass

    def server_bind(self):
        self.socket.bind(self.server_address)


names = ",".join("DNS:" + name for name in [*IN_DNS, *IN_HOSTS, "remote.test"] if name != "forged.test")
new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
sh(f"""set -e; ip link set lo up; ip address add {PUBLIC} dev lo; ip address add {PRIVATE} dev lo; : > log
    {new} -subj /CN=Company -keyout ca.secret -out ca.crt -addext keyUsage=keyCertSign
    {new} -subj /CN=Site -keyout site.secret -out site.crt -CA ca.crt -CAkey ca.secret -addext basicConstraints=CA:FALSE -addext subjectAltName={names}
    printf '127.0.0.1 localhost\\n{PUBLIC} {" ".join(IN_HOSTS)}\\n' > hosts; echo nameserver 127.0.0.53 > resolv.conf
    echo dev:x:{os.getuid()}:{os.getgid()}::{HOME}:/bin/bash > passwd
    for file in hosts resolv.conf passwd; do mount --bind $file /etc/$file; done""")
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.53", 53))
background(serve_names, resolver)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(DATA + "/site.crt", DATA + "/site.secret")
for port in 80, 443, 3128, 8080:
    server = Server(("0.0.0.0", port), Site)
    if port == 443:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    background(server.serve_forever)
trusted = dict.fromkeys("SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT".split(), DATA + "/ca.crt")
script = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all", "timeout", "100", "bash", "-ec", sys.argv[1]]
sys.exit(subprocess.run(script, env={**os.environ, **trusted, "DATA": DATA, "REAL": REAL, "npm_config_update_notifier": "false"}).returncode)
