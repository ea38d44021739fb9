"""A webhook that is not crdhook, on loopback."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


@contextmanager
def foreign_webhook(answer):
    """`answer` turns a review's request into its response. Gives the clientConfig."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            body = json.dumps(review | {"response": answer(request) | {"uid": request["uid"]}}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n")
            self.wfile.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
            yield {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": bundle}
        finally:
            server.shutdown()
