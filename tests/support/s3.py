"""moto's S3 server, behind a proxy that makes faults. Both are threads of this process."""

import http.client
import logging
import socket
import struct
import threading
import time
from collections import deque
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from moto.server import ThreadedMotoServer

KEY, SECRET = "AKIA-of-the-tests", "the-secret-that-no-journal-may-hold"


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        proxy = self.server
        proxy.requests.append((self.path, self.headers["Range"], self.headers["Authorization"]))
        fault = proxy.faults.popleft() if proxy.faults else None
        time.sleep(proxy.delay)
        if fault == "503":
            return self.send_error(503)
        if fault == "reset":
            return self._reset()
        with closing(http.client.HTTPConnection(*proxy.upstream)) as upstream:
            upstream.request(self.command, self.path, headers=dict(self.headers))
            body = (reply := upstream.getresponse()).read()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = True
        return None

    do_HEAD = do_GET

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.delay, self.faults, self.requests = upstream, 0.0, deque(), []
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.options = {"endpoint_url": self.endpoint, "key": KEY, "secret": SECRET}
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url="http://{}:{}".format(*upstream),
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )
        self.client.create_bucket(Bucket="corpus")

    def put(self, key, data):
        self.client.put_object(Bucket="corpus", Key=key, Body=data)
        return f"s3://corpus/{key}"

    def handle_error(self, *arguments):
        pass  # Its faults, and clients that hang up.


@contextmanager
def s3_proxy():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (moto := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    with Proxy(moto.get_host_and_port()) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            moto.stop()
