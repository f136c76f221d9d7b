"""Which namespace a request works in: a fixed one, the tenant's, or one that an admin picks."""

from collections.abc import Callable

from flask import abort, has_request_context, request

from .access import Access
from .settings import SettingError, clean, is_for_the_demo

_CHOSEN = "gcounter.namespace"
_DEFAULT = "(default)"


class Namespaces:
    """The plain case: every request works in the namespace `home`."""

    are_tenants = False
    can_switch = False

    def __init__(self, home: str) -> None:
        self.home = home

    @property
    def current(self) -> str:
        chosen: str = (request.environ if has_request_context() else {}).get(_CHOSEN, self.home)
        return chosen

    @property
    def query(self) -> dict[str, str]:
        """The query parameters that a URL needs in order to lead to the current namespace."""
        return {}

    @property
    def page_query(self) -> dict[str, str]:
        """The query parameters that tie a page's forms and polls to the namespace that it shows."""
        return {}

    @property
    def is_switched(self) -> bool:
        """Whether an admin has switched to another namespace, whose name may be mistyped."""
        return self.can_switch and self.current != self.home

    def may_check(self, namespace: str) -> bool:
        """Whether this app's models may be used to check a namespace.

        The owner's models must never be used on the demo's data, nor the demo's on the owner's.
        """
        return not is_for_the_demo(namespace)

    def choose(self) -> None:
        """Settle the request's namespace, or refuse the request."""
        try:
            request.environ[_CHOSEN] = clean("namespace", self._wanted())
        except SettingError as error:
            abort(400, str(error))

    def _wanted(self) -> str:
        return self.home


class Tenants(Namespaces):
    """A multi-tenant app: a function of the host app picks each request's namespace."""

    are_tenants = True

    def __init__(self, home: str, pick: Callable[[], str | None]) -> None:
        super().__init__(home)
        self._pick = pick

    @property
    def page_query(self) -> dict[str, str]:
        return {"shown": self.current or _DEFAULT}

    def choose(self) -> None:
        """Also refuse a request from a page that shows another tenant's namespace.

        The user may have switched tenants in another tab since that page was loaded.
        """
        super().choose()
        shown, current = request.args.get("shown"), self.page_query["shown"]
        if shown not in (None, current):
            abort(
                409,
                f"The page shows the namespace {shown}, but you have since switched to {current}. "
                "Nothing was changed. Open the dashboard again, or switch back.",
            )

    def _wanted(self) -> str:
        namespace = self._pick()
        if namespace is None:  # To fall back on any namespace would show someone else's counts.
            abort(403, "This request belongs to no namespace.")
        if not isinstance(namespace, str):
            raise TypeError(f"mount's namespace function must return a str, not {namespace!r}.")
        return namespace


class Switch(Namespaces):
    """An admin picks the namespace with `?namespace=`, so each browser tab can show its own."""

    can_switch = True

    def __init__(self, home: str, access: Access, *, demo: bool) -> None:
        super().__init__(home)
        self._access, self._demo = access, demo

    @property
    def query(self) -> dict[str, str]:
        return {"namespace": self.current or _DEFAULT} if self.is_switched else {}

    def may_check(self, namespace: str) -> bool:
        return is_for_the_demo(namespace, self.home) if self._demo else super().may_check(namespace)

    def _wanted(self) -> str:
        wanted = clean("namespace", request.args.get("namespace", self.home))
        if wanted == self.home:
            return wanted
        if not self._access.is_owner():
            abort(403, "Only an admin may see another namespace.")
        if self.may_check(wanted):
            return wanted
        if self._demo:
            raise SettingError(
                "The demo's models must not meet your own data, so while the demo is on, a "
                f"namespace has to start with {self.home}-. For others, set GCOUNTER_DEMO=false."
            )
        raise SettingError(
            f"{wanted} holds the demo's data, which your own models must not meet. "
            "To see it, run the app with the demo on."
        )
