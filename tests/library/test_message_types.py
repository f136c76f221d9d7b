"""The stub that describes Datastore's messages must agree with the real classes."""

import ast
from pathlib import Path

from gcounter._ndb import messages

STUB = ast.parse(Path(messages.__file__).with_suffix(".pyi").read_text("utf-8"))
CLASSES = [node for node in STUB.body if isinstance(node, ast.ClassDef)]


def reachable(descriptor, found):
    if descriptor and descriptor.name not in found:
        found[descriptor.name] = descriptor
        for field in descriptor.fields:
            reachable(field.message_type, found)


def test_every_described_field_exists():
    real = {}
    for cls in vars(messages).values():
        reachable(getattr(cls, "DESCRIPTOR", None), real)
    for node in CLASSES:
        if node.name in ("_Message", "Request"):
            continue
        assert node.name.startswith("_") or hasattr(messages, node.name)
        described = {each.target.id for each in node.body if isinstance(each, ast.AnnAssign)}
        described |= {each.name for each in node.body if getattr(each, "decorator_list", None)}
        assert described <= set(real[node.name.lstrip("_")].fields_by_name), node.name
