"""Tests the download of a model, against a stand-in for Hugging Face that serves the real one."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chronicler.meaning.choice import DEFAULT_MODEL
from tests.support import meaning
from tests.support.meaning import BREAD, SOURDOUGH, found, write_chat

COMMIT = "a" * 40
ONNX = "onnx/model_quantized.onnx"


class Hub(BaseHTTPRequestHandler):
    """Answers from `server.repositories`, and keeps each request in `server.requests`."""

    def do_GET(self):
        self.server.requests.append(f"{self.requestline}\n{self.headers}")
        body = self._body(self.path.partition("?")[0])
        self.send_response(404 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _body(self, path):
        for name, files in self.server.repositories.items():
            if path == f"/api/models/{name}":
                siblings = [{"rfilename": file} for file in files]
                return json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
            if path.startswith(f"/{name}/resolve/"):
                return files.get(path.split("/", 5)[-1])
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(world):
    folder = meaning.model_folder()
    files = {name: (folder / name).read_bytes() for name in (ONNX, "tokenizer.json")}
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests = []
    server.repositories = {
        DEFAULT_MODEL: files | {"config.json": b'{"_name_or_path": "maker/original"}'},
        "maker/original": {"1_Pooling/config.json": b'{"pooling_mode_cls_token": true}'},
    }
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    world.env = {name: value for name, value in world.env.items() if not name.startswith("HF_")}
    world.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "hf_mine"}
    write_chat(world, "bread", *SOURDOUGH)
    world.sync()
    yield server
    server.shutdown()
    server.server_close()


def test_the_model_is_downloaded_once_and_nothing_private_is_sent(world, hub):
    assert f"Downloading {DEFAULT_MODEL}" in world.run("meaning", "enable").stderr
    assert found(world, BREAD) == ["bread"]
    record = json.loads((world.archive / ".chronicler/meaning.json").read_text())
    assert record["pooling"] == "cls"
    assert record["onnx_file"].startswith(f"{world.home}/.cache/huggingface/")
    for request in hub.requests:
        assert request.startswith(("GET", "HEAD"))
        assert request.split()[1].startswith(("/api/models/", f"/{DEFAULT_MODEL}/", "/maker/"))
        assert not any(text in request for text in ("hf_mine", "sourdough", str(world.root)))
    hub.requests.clear()
    world.run("meaning", "enable")
    assert hub.requests == []
    with open(record["onnx_file"], "r+b") as file:
        file.truncate(100)
    world.run("meaning", "enable")
    assert world.chronicle.meaning()["problem"] is None
    world.run("meaning", "disable")
    world.env["HF_HUB_OFFLINE"] = "1"
    world.run("meaning", "enable")
    assert json.loads((world.archive / ".chronicler/meaning.json").read_text()) == record


def test_a_model_that_cannot_be_had_gives_the_cause_and_changes_nothing(world, hub):
    def error(*flags, status=1):
        return world.run("meaning", "enable", *flags, status=status).stderr

    assert "/mistyped is not a folder" in error("--model", "/mistyped", status=2)
    assert "has no ONNX file" in error("--model", world.home)
    (world.home / "model.onnx").write_text("not a model")
    (world.home / "tokenizer.json").write_text("{}")
    assert "cannot be loaded" in error("--model", world.home)
    assert hub.requests == []
    assert "maker/original has no ONNX file" in error("--model", "maker/original")
    assert "nor a public model" in error("--model", "maker/unknown")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        world.env["HF_ENDPOINT"] = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        assert "Check the network" in error()
    assert world.chronicle.meaning() is None
