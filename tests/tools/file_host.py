"""Serves a folder on loopback, with ranges. Prints its port, and then a line for each GET.

While a file NAME.cut exists, a download of NAME breaks off after the number of bytes in it.
A path below /moved/ is redirected to the same path without that.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.answer(with_body=False)

    def do_GET(self) -> None:
        self.answer(with_body=True)

    def answer(self, *, with_body: bool) -> None:
        name = urlsplit(self.path).path.lstrip("/")
        file = Path(sys.argv[1], name)
        if name.startswith("moved/"):
            self.send_response(302)
            self.send_header("Location", name.removeprefix("moved"))
            self.end_headers()
            return
        if not file.is_file():
            self.send_error(404)
            return
        size = file.stat().st_size
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(206 if first else 200)
        if first:
            self.send_header("Content-Range", f"bytes {first}-{size - 1}/{size}")
        self.send_header("Content-Length", str(size - first))
        self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
        self.end_headers()
        if with_body:
            print("GET", name, first)
            cut = file.with_name(file.name + ".cut")
            self.wfile.write(file.read_bytes()[first:][: int(cut.read_text()) if cut.exists() else None])

    def log_message(self, format: str, *args: object) -> None:
        """Keeps quiet."""


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port)
server.serve_forever()
