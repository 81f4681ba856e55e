"""A stand-in for W&B's server, on this machine, with just enough of its protocol for the real client."""

import base64
import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "k" * 40


class WandbServer(ThreadingHTTPServer):
    """`mood` is willing, refusing, silent, or silent_api: a proxy that answers in front of a server that does not."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mood = "willing"
        self.upserts, self.streams, self.requests = [], [], []
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.closed.set()
        self.shutdown()
        super().server_close()

    def handle_error(self, request, address):
        """A client that gives up resets its connection."""

    def lines(self, file):
        """A chunk says at which line it starts, and overwrites what was there."""
        chunks = [stream["files"][file] for stream in self.streams if file in stream.get("files", {})]
        lines = {at: line for chunk in chunks for at, line in enumerate(chunk["content"], chunk["offset"])}
        return [json.loads(lines[at]) for at in sorted(lines)]

    def exit_codes(self):
        return [stream["exitcode"] for stream in self.streams if stream.get("complete")]

    def answer(self, operation, variables):
        if operation == "UpsertBucket":
            self.upserts.append(variables)
            project = {"id": "p", "name": variables.get("project"), "entity": {"id": "e", "name": "someone"}}
            bucket = {"id": "b", "name": variables.get("name"), "displayName": variables.get("displayName")}
            return {"upsertBucket": {"bucket": bucket | {"project": project}, "inserted": True}}
        if operation == "RunResumeStatus" and (history := self.lines("wandb-history.jsonl")):
            bucket = {"id": "b", "name": variables["name"], "config": "{}", "summaryMetrics": "{}", "eventsTail": "[]"}
            bucket |= {"historyLineCount": len(history), "historyTail": json.dumps([json.dumps(history[-1])])}
            bucket |= {"logLineCount": 0, "eventsLineCount": 0, "wandbConfig": '{"t": 1}'}
            return {"model": {"id": "p", "name": variables["project"], "bucket": bucket}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        viewer = {"id": "v", "entity": "someone", "username": "someone", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": []}, "model": None, "project": None}


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        server.requests.append(self.path)
        if server.mood == "silent" or (server.mood == "silent_api" and self.command != "HEAD"):
            server.closed.wait()
        elif self.command != "POST":
            self.reply(200, {})
        elif server.mood == "refusing" or not self.has_key():
            self.reply(401, {"errors": [{"message": "user is not logged in"}]})
        elif self.path.endswith("/file_stream"):
            server.streams.append(json.loads(body))
            self.reply(200, {"limits": {}})
        elif self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])
            self.reply(200, {"data": server.answer(operation and operation[1], request.get("variables") or {})})
        else:
            self.reply(404, {})

    do_HEAD = do_GET = do_POST = do_PUT = handle_any

    def has_key(self):
        return self.headers.get("Authorization") == "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()

    def reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
