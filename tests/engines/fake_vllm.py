"""Stands in for `vllm serve`: it notes how it was started, and then crashes or answers on its socket."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

folder, arguments = Path(sys.argv[1]), sys.argv[2:]
note = folder / f"{os.getpid()}.new"
note.write_text(json.dumps({"pid": os.getpid(), "devices": os.environ.get("CUDA_VISIBLE_DEVICES")}))
note.replace(folder / f"start-{os.getpid()}.json")
if (folder / "crash.log").exists():
    sys.exit((folder / "crash.log").read_text())
socket = Path(arguments[arguments.index("--uds") + 1])
if (folder / "only-one").exists():  # the first engine to get here works, and the others never do
    try:
        (folder / "taken").mkdir()
    except FileExistsError:
        sys.exit("RuntimeError: CUDA error: uncorrectable ECC error encountered")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        choice = {"index": 0, "delta": {"content": "OK."}, "finish_reason": "stop"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        """A Unix socket's client has no address to log."""


ThreadingUnixStreamServer(str(socket), Handler).serve_forever()
