"""Keeps a service's intake open. The agent's request comes on standard input."""

from __future__ import annotations

import json
import sys
from urllib.request import ProxyHandler, Request, build_opener


def call(url: str, change: dict[str, object] | None = None) -> dict[str, object]:
    body = None if change is None else json.dumps(change).encode()
    request = Request(url, body, method="GET" if change is None else "PUT")
    with build_opener(ProxyHandler({})).open(request, timeout=10) as answer:
        state: dict[str, object] = json.load(answer)
    return state


def main() -> None:
    request = json.load(sys.stdin)
    url, limit = request["params"]["url"], request["params"]["limit"]
    if request["action"] == "apply":
        call(url, {"open": True, "limit": limit})
    elif request["action"] == "remove":
        call(url, {"open": False})
    else:
        state = call(url)
        gaps = [] if state["open"] else [{"want": "open", "have": "closed"}]
        if state["limit"] != limit:
            gaps.append({"want": f"limit {limit}", "have": f"limit {state['limit']}"})
        print(json.dumps({"gaps": gaps}))


try:
    main()
except OSError as error:
    sys.exit(f"the service does not answer: {error}")
