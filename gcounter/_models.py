"""Loading the entities that 1.0.0 pickled into a cache, a task or a property.

Those pickles name this module and its class, so neither can be renamed. The base classes are in
`_declare/models.py`.
"""

from typing import Any, NamedTuple


class _Saves(NamedTuple):
    saved: Any
    replaced: Any
    unread: dict[str, int] | None
    is_copy: bool

    def as_attributes(self) -> dict[str, Any]:
        return {
            "_counter_saved": self.saved,
            "_counter_replaced": self.replaced,
            "_counter_unread": (self.unread or {}, self.is_copy),
        }
