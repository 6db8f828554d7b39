"""Answers Retell's create-web-call with a LiveKit room: `retell_api.py PORT JSON`."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()
        self.wfile.write(sys.argv[2].encode())


with HTTPServer(("127.0.0.1", int(sys.argv[1])), Api) as server:
    print("ready", flush=True)
    server.serve_forever()
