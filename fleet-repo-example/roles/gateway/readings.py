"""Serves the readings in the working directory, and the state of its intake at /intake."""

from __future__ import annotations

import json
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

# It starts closed, until something that knows better opens it.
intake: dict[str, object] = {"open": False, "limit": 0}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/intake":
            super().do_GET()
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(intake).encode())

    def do_PUT(self) -> None:
        if self.path != "/intake":
            self.send_error(405)
            return
        intake.update(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps quiet, since a line for each probe would wear the SD card."""


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
