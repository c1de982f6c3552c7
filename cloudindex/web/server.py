"""Listening on loopback, for one user only."""

import logging
import secrets
import socket
from typing import Any

import waitress
from flask import Flask, Response, abort, request

from cloudindex import ArgumentError, Index
from cloudindex.web.routes import routes

MAX_UPLOAD = 100 << 20

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(index: Index, port: int, token: str) -> Flask:
    """Every path starts with the token. A cookie would not do: browsers send it to every port, and
    so to the servers of other users of the machine."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(MAX_CONTENT_LENGTH=MAX_UPLOAD, MAX_FORM_MEMORY_SIZE=4 << 20)
    app.register_blueprint(routes(index), url_prefix=f"/{token}")
    hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host")
        if host not in hosts or request.headers.get("Origin") not in (None, f"http://{host}"):
            abort(403, "This server answers only its own page.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that cloudindex printed.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def listen(index: Index, port: int = 0) -> tuple[Any, str]:
    """A server that is ready to `run`, and its secret address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise ArgumentError(
            f"can't listen on port {port} ({error}): choose another, or leave it out"
        ) from None
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of thumbnails always queues.
    app = application(index, port, token)
    server = waitress.create_server(app, sockets=[listener], threads=6, max_request_body_size=MAX_UPLOAD)
    return server, f"http://127.0.0.1:{port}/{token}/"
