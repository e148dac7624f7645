"""A scripted OpenAI-compatible chat server on the loopback interface.

with vlm_server([error(429), "no idea", "single"]) as server:
    ...  # use server.url as `screen.base_url`, then look at server.requests
"""

import base64
import io
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from PIL import Image


@dataclass(frozen=True)
class Request:
    path: str
    headers: HTTPMessage
    body: dict[str, Any]

    @property
    def pictures(self) -> list[Image.Image]:
        parts = self.body["messages"][0]["content"]
        uris = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        return [Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) for uri in uris]


@dataclass(frozen=True)
class Reply:
    body: str = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cut_off: bool = False  # closes the connection half way through the body
    hangs: bool = False  # says nothing until the server stops


def completion(content: object, finish_reason: str = "stop") -> Reply:
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Reply(json.dumps({"object": "chat.completion", "choices": [choice]}))


def error(status: int, message: str = "scripted error", retry_after: float = 0.01) -> Reply:
    """The short Retry-After spares tests the client's own back-off."""
    body = json.dumps({"error": {"message": message}})
    return Reply(body, status, {"Retry-After": str(retry_after)})


# Text stands for a completion that says it. The last reply of a list repeats for ever.
Script = Sequence[Reply | str] | Callable[[Request], Reply | str]


class VlmServer(ThreadingHTTPServer):
    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Request] = []
        self.stopping = threading.Event()
        self._script = script
        self._lock = threading.Lock()

    def reply_to(self, request: Request) -> Reply:
        with self._lock:
            turn = len(self.requests)
            self.requests.append(request)
        script = self._script
        reply = script(request) if callable(script) else script[min(turn, len(script) - 1)]
        return completion(reply) if isinstance(reply, str) else reply


class _Handler(BaseHTTPRequestHandler):
    server: VlmServer

    def do_POST(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(Request(self.path, self.headers, sent))
        if reply.hangs:
            self.server.stopping.wait()
            return
        body = reply.body.encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # The client may have given up.
            self.send_response(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if reply.cut_off else body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def vlm_server(script: Script) -> Iterator[VlmServer]:
    with VlmServer(script) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
