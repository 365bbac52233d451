"""A web server on loopback, which can be slow, drop connections, and ignore ranges or refuse listings."""

import itertools
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, file = self.server, Path(self.translate_path(self.path))
        server.asked.append(self.path)
        time.sleep(server.delay)
        if not server.ranges or not file.exists():
            return super().do_GET()
        if file.is_dir():
            return self.send_error(403)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with file.open("rb") as opened:
            opened.seek(first)
            data = opened.read(last + 1 - first)
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.close_connection = bool(server.drop_every) and next(server.count) % server.drop_every == 0
        return self.wfile.write(data[: len(data) // 2] if self.close_connection else data)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(folder, *, ranges=True, delay=0.0, drop_every=0):
    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        vars(server).update(ranges=ranges, delay=delay, drop_every=drop_every, asked=[], count=itertools.count())
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
