"""The docs' examples, as a reader would copy them."""

import re

from tests.platform.processes import ROOT


def examples(page, *headings):
    """A page's Python blocks as one program: all of them, or those right below these headings."""
    text = (ROOT / page).read_text()
    if headings:
        sections = {part.partition("\n")[0]: part for part in re.split(r"^##+ ", text, flags=re.M)}
        text = "".join(sections[heading] for heading in headings)
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))
