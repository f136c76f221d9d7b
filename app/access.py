"""Access control. A request is refused unless a rule explicitly allows it."""

import hmac
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import flask
from flask import abort, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from .settings import SettingError, on_app_engine

AccessCheck = Callable[[], bool | Response]

SHORTEST_TOKEN = 16

_IS_OWNER = "gcounter.is_owner"
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


@dataclass(frozen=True)
class Access:
    """The access rules of one site. Each method applies them to the current request."""

    check: AccessCheck | None = None  # Replaces the built-in test for the owner.
    public: bool = False
    metrics_token: str | None = field(default=None, repr=False)  # Grants access to /metrics only.

    def __post_init__(self) -> None:
        if self.metrics_token and len(self.metrics_token.strip()) < SHORTEST_TOKEN:
            raise SettingError(f"The metrics token needs at least {SHORTEST_TOKEN} characters.")

    def is_owner(self) -> bool:
        """Whether the visitor may do everything. The check runs once in a request."""
        if _IS_OWNER not in request.environ:
            request.environ[_IS_OWNER] = False  # If the check raises, the error page sees this.
            verdict = self._verdict()
            if isinstance(verdict, Response) and not self.public:
                abort(verdict)
            # Only True grants access. ("Forbidden", 403) is truthy, but is meant as a refusal.
            request.environ[_IS_OWNER] = verdict is True
        return bool(request.environ[_IS_OWNER])

    def is_scraper(self) -> bool:
        """Whether the request has the metrics token as its bearer token."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if not self.metrics_token or scheme.lower() != "bearer":
            return False
        return hmac.compare_digest(token.strip().encode(), self.metrics_token.strip().encode())

    def may_look(self) -> bool:
        return self.is_owner() or self.public

    def may_run_tasks(self) -> bool:
        if on_app_engine():  # App Engine strips these headers from outside requests.
            is_from_cron = request.headers.get("X-AppEngine-Cron") == "true"
            return is_from_cron or bool(request.headers.get("X-AppEngine-QueueName"))
        return self.is_owner()

    def refusal(self) -> flask.Response:
        """The 403 response. It is plain text, as the error page would reveal what this app is."""
        text = "This app answers only its own machine, at localhost or 127.0.0.1."
        if self.check or on_app_engine():
            text = "You are not allowed to see this page."
        return flask.Response(f"{text}\n", 403, mimetype="text/plain")

    def _verdict(self) -> object:
        """Run the access check, and return its result.

        If the check aborts with 403, or aborts at all on a public site, the result is False. Any
        other abort, such as a 401, propagates and becomes the response.
        """
        if self.is_scraper():  # The host's check would redirect the scraper to sign in.
            return False
        try:
            return (self.check or _is_admin)()
        except HTTPException as refusal:
            if self.public or refusal.code == 403:
                return False
            raise


def is_cross_site() -> bool:
    """Whether a page of another origin made this request.

    A client that is not a browser sends neither `Sec-Fetch-Site` nor `Origin`, and so passes.
    """
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site not in ("same-origin", "none")
    return request.origin is not None and request.origin.partition("://")[2] != request.host


def _is_admin() -> bool:
    if on_app_engine():  # App Engine strips this header from outside requests.
        return request.headers.get("X-AppEngine-User-Is-Admin") == "1"
    # A local address is not enough. Another site can point its own host name at 127.0.0.1 (DNS
    # rebinding), and a proxy on this machine gives every visitor a local address.
    return (
        _is_loopback(request.remote_addr)
        and _is_loopback_name(request.host)
        and not any(header in request.headers for header in _PROXY_HEADERS)
    )


def _is_loopback_name(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return name == "localhost" or _is_loopback(name)


def _is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address((address or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
