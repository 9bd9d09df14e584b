"""An OpenAI-compatible server on loopback whose models misbehave on cue, and which keeps what it was sent."""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


def trigram_vector(text, size=256):
    padded = f"  {text.casefold()} "
    buckets = [zlib.crc32(padded[at : at + 3].encode()) % size for at in range(len(padded) - 2)]
    return np.bincount(buckets, minlength=size).astype(float).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/embeddings"):
            self.server.embedded += asked["input"]
            vectors = [
                {"index": n, "embedding": trigram_vector(text)} for n, text in enumerate(asked["input"])
            ]
            answer = self.server.embeddings_fault or (200, {"data": vectors[::-1]})
            if max(map(len, asked["input"])) > self.server.max_characters:
                answer = 400, {"error": {"message": "Invalid 'input': maximum input length is 8192 tokens."}}
        else:
            prompt = asked["messages"][-1]["content"]
            self.server.prompts.append((asked["model"], prompt))
            answer = self.server.reply(asked["model"], prompt)
            if isinstance(answer, str):
                answer = 200, {"choices": [{"message": {"content": answer}, "finish_reason": "stop"}]}
        body = json.dumps(answer[1]).encode()
        self.send_response(answer[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    max_characters = 30_000


@contextmanager
def api_server(monkeypatch, reply=None, key="key-" + "7e57" * 6):
    """`reply` takes a model's name and the user's turn, and gives a text, or a status and a body."""
    server = Server(("127.0.0.1", 0), Handler)
    server.reply, server.key, server.prompts, server.embedded, server.embeddings_fault = (
        reply,
        key,
        [],
        [],
        None,
    )
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
