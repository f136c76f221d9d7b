"""The docs' examples, as a reader would copy them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def sections(page):
    """A page's text by heading, the page's title included."""
    parts = re.split(r"^#+ (?=.*\n\n)", (ROOT / page).read_text(), flags=re.M)[1:]
    return {part.partition("\n")[0]: part for part in parts}


def examples(page, *headings):
    """A page's Python blocks as one program: all of them, or those right below these headings."""
    chosen = "".join(sections(page)[heading] for heading in headings)
    return "\n".join(re.findall(r"```python\n(.*?)```", chosen or (ROOT / page).read_text(), re.S))


def promised_output(program):
    """The lines that an example says it prints, each as `print(...)  # line`."""
    return re.findall(r"^ *print\(.*\)  # (.*)$", program, re.M)


def blocks(page):
    """A page's fenced blocks in order, each as its language and its text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def file_name(block):
    """The file that a block is to be saved as, which its first line gives: `# shop.py`."""
    match = re.match(r"# (\w+\.\w+)\n", block)
    return match and match[1]


def files(page):
    """The last version of each file that a page tells its reader to save."""
    return {file_name(text): text for _, text in blocks(page) if file_name(text)}
