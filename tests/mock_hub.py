"""A Hub on this machine. A repository's name says how it answers."""

import hashlib
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

GRANTED, UNGRANTED = "hf_grantedsecret", "hf_ungrantedsecret"
COMMIT = "c" * 40
SIZES = {"mock/huge": 10**18}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        repo, token = "/".join(self.path.split("/")[1:3]), self.headers.get("Authorization", "").split(" ")[-1]
        config = json.dumps({"model_type": repo.split("/")[-1], "num_hidden_layers": 2}).encode()
        if status := self.server.refuse(self.server.requests[-1]):
            self.reply(
                status, {"Retry-After": 0} | ({"X-Error-Message": self.server.reason} if self.server.reason else {})
            )
        elif repo in self.server.folders or self.path.startswith("/api/"):
            self.serve_folder()
        elif repo == "mock/gated" and token != GRANTED:
            self.reply(403 if token == UNGRANTED else 401, {"X-Error-Code": "GatedRepo"})
        elif repo == "mock/moved":
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif repo == "mock/absent":
            self.reply(404, {"X-Error-Code": "RepoNotFound"})
        else:
            if "adapter" in self.path:
                return self.reply(404, {"X-Error-Code": "EntryNotFound"})
            size = len(config) if self.path.endswith("config.json") else SIZES.get(repo, 2 * 10**8)
            self.reply(200, {"X-Repo-Commit": COMMIT, "ETag": '"tag"', "Content-Length": size})
            if self.command == "GET":
                self.wfile.write(config)

    do_GET = do_HEAD

    def serve_folder(self):
        """Answer for a repository whose files are those of a folder."""
        parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        folder = self.server.folders["/".join(parts[1:3])]
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        oids = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if parts[3:4] == ["tree"]:
            body = json.dumps(
                [{"type": "file", "path": n, "size": len(c), "oid": oids[n]} for n, c in files.items()]
            ).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps(
                {"id": "/".join(parts[1:3]), "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            ).encode()
        elif (body := files.get(parts[-1])) is None:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        self.reply(200, {"X-Repo-Commit": COMMIT, "ETag": f'"{oids.get(parts[-1])}"', "Content-Length": len(body)})
        if self.command == "GET":
            self.wfile.write(body)

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(home, **folders):
    """Yields the server, whose `env` points a process at it, with an empty cache and no token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.folders = [], {f"mock/{name}": folder for name, folder in folders.items()}
        server.reason = ""  # What it says of a refusal.
        server.refuse = lambda _: None  # Is given a request, and may return a status to answer it with.
        server.env = dict.fromkeys(["HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE"]) | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(home),
            "NO_PROXY": "127.0.0.1",
        }
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
