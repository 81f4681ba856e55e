"""A local server that stands in for Hugging Face and for plain hosts, with their faults."""

import hashlib
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Host(ThreadingHTTPServer):
    """`faults[path]` lists what the next GETs meet: a status, a status with headers, or one of these words.

    `cut` and `stall` stop short of the stated length, `short` states less than the file has, `splice` sends a part
    twice, `flip` changes a bit, `page` sends a web page, and `silence` sends nothing.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.dead = {}, defaultdict(list), set()
        self.head_faults = defaultdict(list)
        self.token = None  # which the hub's files need
        self.stale_token = None  # which the hub refuses, even for a public file
        self.states_checksums = True
        self.storage = None  # another Host, to which the hub redirects
        self.requests = []  # the method, the path, the first byte asked for, and the login
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def starts(self, path):
        return [start for method, asked, start, _ in self.requests if (method, asked) == ("GET", path)]


def hub_path(source, file):
    return f"/datasets/{source.repository}/resolve/{source.commit}/{file}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, path = self.server, urlsplit(self.path).path
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        login = self.headers.get("Authorization")
        host.requests.append((self.command, path, start, login))
        faults = (host.faults if self.command == "GET" else host.head_faults)[path]
        fault = faults.pop(0) if faults else None
        is_hub = path.startswith("/datasets/")
        if fault == "silence":
            return host.closing.wait()
        if isinstance(fault, tuple):
            return self.begin(fault[0], fault[1] | {"Content-Length": 0})
        if is_hub and login == f"Bearer {host.stale_token}":
            return self.send_error(401)
        if is_hub and host.token and login != f"Bearer {host.token}":
            return self.send_error(403 if login else 401)
        if path in host.dead or isinstance(fault, int) or path not in host.files:
            return self.send_error(503 if path in host.dead else fault or 404)
        content, headers = host.files[path], {}
        sha256 = hashlib.sha256(content).hexdigest()
        if is_hub:
            headers = {"X-Repo-Commit": path.split("/")[5], "ETag": f'"{sha256 if host.states_checksums else 1}"'}
        if is_hub and host.storage:
            host.storage.files[f"/{sha256}"] = content
            headers |= {"ETag": "0" * 64, "X-Linked-Etag": f'"{sha256}"', "X-Linked-Size": len(content)}
            return self.begin(302, headers | {"Location": f"{host.storage.url}/{sha256}", "Content-Length": 0})
        if fault == "page":
            return self.begin(200, {"Content-Type": "text/html", "Content-Length": 0})
        if fault in ("short", "splice"):
            content = content[:1000] + content * (fault == "splice")
        if start >= len(content):
            return self.send_error(416)
        if fault == "flip":
            content = content[:-1] + bytes([content[-1] ^ 1])
        self.begin(206 if start else 200, headers | {"Content-Length": len(content) - start})
        if self.command == "GET":
            self.wfile.write(content[start : len(content) * 99 // 100 if fault in ("stall", "cut") else None])
        if fault == "stall":
            host.closing.wait()

    do_HEAD = do_GET

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
