"""A package index on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def package_index(files):
    """Serves `files` by path; a path that ends in a slash is a page."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.removeprefix("/")
            asked.append(path)
            body = files.get(path, b"")
            self.send_response(200 if path in files else 404)
            self.send_header("Content-Type", "text/html" if path[-1:] == "/" else "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        try:
            yield SimpleNamespace(address=address, url=f"http://{address}", asked=asked)
        finally:
            server.shutdown()
