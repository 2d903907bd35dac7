"""A web server of the tests' own, for a model server to fetch an image from."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.server import ROOT


@contextmanager
def image_host():
    """Gives its port, and the paths that were asked for. `/moved` redirects to `/image`."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/image")
            self.end_headers()
            if self.path != "/moved":
                self.wfile.write((ROOT / "docs/coffee.jpg").read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port, asked
        finally:
            server.shutdown()


def asking_about(url, **fields):
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 1} | fields


def assert_what_is_fetched(server, guarded):
    """Unguarded, vLLM fetches from any host when none is named, and follows redirects."""
    with image_host() as (port, asked):
        urls = f"127.0.0.1:{port}/image", f"localhost:{port}/image", f"127.0.0.1:{port}/moved"
        answered = [
            server.post("/v1/chat/completions", asking_about(f"http://{url}")).is_success
            for url in urls
        ]
    assert answered == [True, not guarded, not guarded]
    assert asked.count("/image") == sum(answered)
