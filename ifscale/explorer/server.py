"""Listens on this machine alone, and lets in only the browser that was given the address."""

import logging
import secrets
from collections.abc import Iterable
from typing import Any, cast
from urllib.parse import urlsplit

from waitress.server import create_server
from werkzeug import Request, Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.utils import redirect

from ifscale.errors import ResourceError
from ifscale.explorer.routes import application
from ifscale.explorer.state import Explorer

_HOST = "127.0.0.1"
_MOST_BYTES = 1 << 20  # of a request
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """The token is in the path, since a cookie would go to every port of this machine."""

    def __init__(self, explorer: Explorer, port: int) -> None:
        self._token, self._ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._is_ticket_used = False
        pages = application(explorer)
        self._pages = DispatcherMiddleware(pages, {f"/{self._token}": pages})
        logging.getLogger("waitress").setLevel(logging.ERROR)
        try:
            server = create_server(
                self._answer,
                host=_HOST,
                port=port,
                threads=8,
                max_request_body_size=_MOST_BYTES,
                # Larger than what it ever holds, so that it puts nobody's data in a file.
                inbuf_overflow=2 * _MOST_BYTES,
                outbuf_overflow=1 << 30,
            )
        except OSError as error:
            raise ResourceError(
                f"Cannot listen on port {port}: {error.strerror}. Give another --port, or none."
            ) from error
        self._server = cast(Any, server)  # its stubs lack the port
        self._root = f"http://{_HOST}:{self._server.effective_port}"

    @property
    def address(self) -> str:
        return f"{self._root}/{self._token}/"

    @property
    def ticket(self) -> str:
        """Leads to the address, once. Other users can read the browser's command line."""
        return f"{self._root}/{self._ticket}"

    def run(self) -> None:
        self._server.run()

    def _answer(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        response = self._turned_away(Request(environ)) or Response.from_app(self._pages, environ)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _turned_away(self, request: Request) -> Response | None:
        headers, given = request.headers, request.path.split("/")[1].encode()
        host = headers.get("Host", "")
        if host.partition(":")[0] not in (_HOST, "localhost"):
            return Response(f"The explorer answers only as {_HOST}.", 403)
        is_own = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not is_own or urlsplit(headers.get("Origin", f"//{host}")).netloc != host:
            return Response("Other sites cannot use the explorer. Paste its address yourself.", 403)
        if secrets.compare_digest(given, self._token.encode()):
            return None
        if secrets.compare_digest(given, self._ticket.encode()) and not self._is_ticket_used:
            self._is_ticket_used = True
            return redirect(self.address)
        return Response(
            "Use the whole address that ifscale explore printed. It is new each time.", 403
        )
