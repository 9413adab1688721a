"""Serves the latest reading of each sensor, and the state of its intake at /intake."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# In the demo, a device is a folder.
SETTINGS = Path(os.environ.get("TRIMTAB_ROOT", "/"), "etc/sensor.json")

readings: dict[str, object] = {"board": os.environ.get("BOARD")}
# It starts closed, until something that knows better opens it.
intake: dict[str, object] = {"open": False, "limit": 0}


def measure(sensors: dict[str, str], seconds: int) -> None:
    while True:
        for name, path in sensors.items():
            try:
                readings[name] = Path(path).read_text().split()[0]
            except (OSError, IndexError):
                readings[name] = None
        time.sleep(seconds)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(intake if self.path == "/intake" else dict(readings)).encode())

    def do_PUT(self) -> None:
        if self.path != "/intake":
            self.send_error(405)
            return
        intake.update(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps quiet, since a line for each probe would wear the SD card."""


settings = json.loads(SETTINGS.read_text())
threading.Thread(target=measure, args=(settings["sensors"], settings["seconds"]), daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
