"""A stand-in for the Gemini API that serves scripted replies on 127.0.0.1."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockApi(ThreadingHTTPServer):
    """Each streaming request takes the next of `replies`, a part; others get a fixed answer."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = deque()
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


def _response(part):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 30, "candidatesTokenCount": 40}
    usage |= {"thoughtsTokenCount": 7, "totalTokenCount": 147}
    return json.dumps({"candidates": [candidate], "usageMetadata": usage})


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        kind = "application/json"
        if ":streamGenerateContent" in self.path:
            self.server.requests.append(json.loads(request)["contents"])
            kind, body = (
                "text/event-stream",
                f"data: {_response(self.server.replies.popleft())}\r\n\r\n",
            )
        elif ":countTokens" in self.path:
            body = json.dumps({"totalTokens": 100})
        elif '"responseMimeType"' in request:
            verdict = {"reasoning": "Done.", "next_speaker": "user", "model_choice": "pro"}
            body = _response({"text": json.dumps(verdict)})
        else:
            body = _response({"text": "A scripted conversation"})
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())
