"""Answers GET /?N with twice N, on a thread for each connection."""
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Doubler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = b"%d\n" % (2 * int(self.path[2:]))
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Doubler).serve_forever()
