"""A loopback HTTP server for a folder, with ranges, scripted faults and a log of requests."""

import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from time import monotonic
from urllib.parse import unquote, urlsplit


@dataclass
class Request:
    path: str
    headers: dict
    time: float
    sent_bytes: int = 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        request = Request(unquote(urlsplit(self.path).path), dict(self.headers), monotonic())
        self.server.requests.append(request)
        fault = self.server.fault(request)
        path = self.server.root / request.path.lstrip("/")
        if fault == "hang":
            self.server.stopping.wait(30)
            self.close_connection = True
        elif fault == "page":
            self._answer(200, {"Content-Type": "text/html"}, b"<html>Sign in</html>")
        elif isinstance(fault, tuple):
            self._answer(*fault, b"")
        elif not path.is_file():
            self._answer(404, {}, b"")
        else:
            self._send_file(path, request, fault)

    def _send_file(self, path, request, fault):
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        status, headers, start, stop = 200, {}, 0, size
        if asked and fault != "ignore range":
            start, stop = int(asked[1]), min(int(asked[2]) + 1, size)
            status = 206 if start < size else 416
            headers = {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(stop - start)
        request.sent_bytes = len(body) // 2 if fault == "cut off" else len(body)
        self.close_connection = fault == "cut off"
        self._answer(status, headers, body, request.sent_bytes)

    def _answer(self, status, headers, body, length=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:length])


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(root):
    """Set `.fault` to a function of the request that returns None, (status, headers), "cut off",
    "hang", "page" or "ignore range".
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.root, server.requests, server.fault = Path(root), [], lambda request: None
        server.stopping = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
