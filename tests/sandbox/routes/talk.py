"""`talk.py streams HOST` needs answers that come in parts. `talk.py nonsense` sends the proxy bad input."""
import asyncio, os, socket, sys, time, urllib.parse

import requests, websockets


async def echo(url):
    async with websockets.connect(url, extra_headers={"Authorization": os.environ.get("API_TOKEN", "none")}, close_timeout=0.1) as line:
        await line.send("ping")
        print(await line.recv())


if sys.argv[1] == "streams":
    for scheme in sys.argv[3:]:
        mark = f"{os.getpid()}{scheme}"
        lines = requests.get(f"http{scheme}://{sys.argv[2]}/stream?{mark}", stream=True, timeout=20).iter_lines(chunk_size=1)
        first = next(lines)
        open("got-" + mark, "w").close()
        print(b" ".join([first, *lines]).decode())
        asyncio.run(echo(f"ws{scheme}://{sys.argv[2]}/"))
else:
    door = urllib.parse.urlsplit(os.environ["http_proxy"])
    stalled = [socket.create_connection((door.hostname, door.port)) for _ in range(50)]
    for line in stalled:
        line.send(b"CONNECT gran")
    for request in [
        b"\x00\xff nonsense\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: granted.test\r\n\r\n",
        b"CONNECT granted.test HTTP/1.1\r\n\r\n",
        b"CONNECT 2130706433:8080 HTTP/1.1\r\n\r\n",
        b"GET http://granted.test/ HTTP/1.1\r\nHost: granted.test\r\nHost: other.test\r\n\r\n",
        b"GET http://granted.test/ HTTP/1.1\r\nX: " + b"x" * 200_000 + b"\r\n\r\n",
        b"CONNECT granted.test:9 HTTP/1.1\r\n\r\n",
        b"GET http://granted.test/ HTTP/1.1\r\nHost: granted.test\r\n\r\n",
    ]:
        with socket.create_connection((door.hostname, door.port), 10) as line:
            line.sendall(request)
            print(line.recv(12).split()[1].decode(), end=" ")
    print(stalled[0].recv(12).split()[1].decode())
