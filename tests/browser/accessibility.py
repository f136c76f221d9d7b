"""Auditing a page with axe-core."""

from axe_playwright_python.sync_playwright import Axe

_SCRIPT = Axe().axe_script
# The whole report takes longer to send to Python than to make.
_AUDIT = """axe.run({resultTypes: ["violations"]}).then(
    report => report.violations.flatMap(rule => rule.nodes.map(node => [rule.id, node.html])))"""


def violations(page):
    """The rule and the HTML of each element that breaks one."""
    page.evaluate(f"{_SCRIPT};null")
    return page.evaluate(_AUDIT)
