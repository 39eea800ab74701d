"""A small Hub on loopback: what the real client needs to create, upload, list and download."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER, TOKEN = "owner", "hf_loopback"
LARGE = (".parquet", ".safetensors", ".skops", ".png")


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    revisions: dict = field(default_factory=dict)  # other Repos, by the name of their branch or tag
    visibility: str | None = None  # "protected", for a Space

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted((name, hash(data)) for name, data in self.files.items())).encode()).hexdigest()

    def entry(self, name):
        data = self.files[name]
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        blob = json.dumps(large).encode() if name.endswith(LARGE) else data  # git holds a pointer to a large file
        oid = hashlib.sha1(b"blob %d\0%b" % (len(blob), blob)).hexdigest()
        return {"type": "file", "path": name, "size": len(data), "oid": oid, "lfs": None if blob is data else large}

    def at(self, revision):
        named = {"main": self, **self.revisions}
        if re.fullmatch("[0-9a-f]{40}", revision):
            return next((repo for repo in named.values() if repo.sha == revision), self)
        return named.get(revision)


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.requests = {}, {}, []
        self.broken = None  # requests whose path holds this text fail
        self.refusals = []  # (text of the path, status, the Hub's reason[, headers]): each answers one request
        self.role = "write"  # of the token
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def handle_any(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path, body))
        if hub.broken and hub.broken in path:
            return self.answer({"error": "broken off"}, 400)
        if hub.refusals and hub.refusals[0][0] in path:
            _, status, reason, *given = hub.refusals.pop(0)
            headers = given[0] if given else {"Retry-After": 0}
            return self.answer({"error": reason}, status, **headers, Content_Type="application/json")
        if path.startswith("/lfs/"):
            hub.blobs[path.removeprefix("/lfs/")] = body
            return self.answer({})
        if path == "/api/validate-yaml":
            return self.answer({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/whoami-v2":
            return self.answer({"name": USER, "orgs": [], "auth": {"accessToken": {"role": hub.role}}})
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        match = re.fullmatch(
            r"(?:/api)?(?:/(dataset|model|space)s)?/([^/]+/[^/]+?)(?:\.git)?(?:/([\w-]+)/([^/]+)/?(.*))?", path
        )
        repo = match and hub.repos.get((match[1] or "model", match[2]))
        if not repo:
            return self.answer({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        if match[3] in ("revision", "tree", "resolve") and not (repo := repo.at(match[4])):
            return self.answer({"error": "Invalid rev id"}, 404, X_Error_Code="RevisionNotFound")
        return getattr(self, (match[3] or "revision").replace("-", "_"))(repo, match[2], match[5], body)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def create(self, request):
        kind, name = request.get("type") or "model", f"{request.get('organization') or USER}/{request['name']}"
        if not name.startswith(f"{USER}/"):
            return self.answer({"error": "No right to create a repository here"}, 403)
        exists = (kind, name) in self.server.repos
        blank = b"---\nsdk: gradio\n---\n\nCheck out the configuration reference at https://hf.example/spaces\n"
        private = request.get("private") or request.get("visibility") == "private"
        self.server.repos.setdefault((kind, name), Repo(private, {"README.md": blank} if kind == "space" else {}))
        return self.answer(
            {"url": f"{self.server.url}/{'' if kind == 'model' else f'{kind}s/'}{name}"}, 409 if exists else 200
        )

    def revision(self, repo, name, *_):
        siblings = [{"rfilename": file} for file in repo.files]
        self.answer(
            {"id": name, "sha": repo.sha, "private": repo.private, "visibility": repo.visibility, "siblings": siblings}
        )

    def folders(self, repo):
        names = {file.rpartition("/")[0] for file in repo.files} - {""}
        return [{"type": "directory", "path": name, "oid": "0" * 40} for name in names]

    def tree(self, repo, _, folder, __):
        entries = [*map(repo.entry, repo.files), *self.folders(repo)]
        if folder and not any(entry["path"] == folder for entry in self.folders(repo)):
            return self.answer({"error": "Not found"}, 404, X_Error_Code="EntryNotFound")
        if "recursive=true" in self.path.lower():
            return self.answer([entry for entry in entries if entry["path"].startswith(folder and f"{folder}/")])
        return self.answer([entry for entry in entries if entry["path"].rpartition("/")[0] == folder])

    def paths_info(self, repo, _, __, body):
        asked = re.findall("paths=([^&]+)", unquote(body.decode()))
        self.answer([entry for entry in [*map(repo.entry, repo.files), *self.folders(repo)] if entry["path"] in asked])

    def resolve(self, repo, _, file, __):
        if file not in repo.files:
            return self.answer({"error": "Not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=repo.sha)
        data, part = repo.files[file], re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        data = data[int(part[1]) : int(part[2] or len(data)) + 1] if part else data
        return self.answer(data, 206 if part else 200, X_Repo_Commit=repo.sha, ETag=f'"{repo.entry(file)["oid"]}"')

    def preupload(self, repo, _, __, body):
        if self.server.role == "read":
            return self.answer({"error": "This token may not write"}, 403, Content_Type="application/json")
        modes = {
            file["path"]: "lfs" if file["path"].endswith(LARGE) else "regular" for file in json.loads(body)["files"]
        }
        self.answer(
            {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}
        )

    def info(self, repo, _, __, body):
        objects = json.loads(body)["objects"]
        for item in objects:
            if item["oid"] not in self.server.blobs:
                item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}
        self.answer({"transfer": "basic", "objects": objects})

    def commit(self, repo, name, _, body):
        for change in map(json.loads, body.splitlines()):
            kind, value = change["key"], change["value"]
            if kind == "header" and value.get("parentCommit", repo.sha) != repo.sha:
                return self.answer({"error": "A commit has happened since"}, 412)
            if kind == "deletedFile":
                del repo.files[value["path"]]
            elif kind in ("file", "lfsFile"):
                data = base64.b64decode(value["content"]) if kind == "file" else self.server.blobs[value["oid"]]
                repo.files[value["path"]] = data
        self.answer({"commitUrl": f"{self.server.url}/{name}/commit/{repo.sha}", "commitOid": repo.sha})
