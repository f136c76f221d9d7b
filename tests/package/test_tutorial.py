"""The tutorial, followed from top to bottom with the installed package.

Its named blocks are saved as files, and its `console` blocks are typed. Its `sh` blocks are not
run: the fixtures do the installing, and a deploy needs Google Cloud.
"""

import contextlib
import re
import shlex
import shutil

import pytest
import requests

from tests.platform.processes import environment, eventually, run, serving, started
from tests.support import docs

pytestmark = pytest.mark.slow(store="local")

PAGE = "docs/tutorial.md"

# No other program is writing, so the build need not wait the 50 seconds that a reader sees.
HURRIED_GCOUNTER = """
from gcounter.testing import Timings
from gcounter._process import process
from gcounter_app.cli import main

process.timings = Timings(lease=1, commit_timeout=4)
main()
"""
VISIT = """
from main import app

browser = app.test_client()
print(browser.get("/").json, "74.98" in browser.get("/gcounter/").text)
"""


class Terminal:
    """The reader's shell, in the shop's folder."""

    def __init__(self, programs, folder, running):
        self.programs, self.folder, self.running = programs, folder, running
        self.env = environment(DATASTORE_EMULATOR_HOST=None, GOOGLE_CLOUD_PROJECT=None)

    def type(self, line):
        """Runs a command, and gives what it prints, with the page's ports and with no timings."""
        program, *arguments = shlex.split(line)
        command = [self.programs / program, *arguments]
        if line == "gcounter store":
            return self.start_store(command)
        if line.startswith("gcounter serve"):
            return self.visit_dashboard(command)
        if line.startswith("gcounter build"):
            return self.python(HURRIED_GCOUNTER, *arguments)
        output = run(*command, cwd=self.folder, env=self.env).stdout
        return re.search(r"\d+ passed", output)[0] if program == "pytest" else output

    def python(self, source, *arguments):
        command = [self.programs / "python", "-c", source, *arguments]
        return run(*command, cwd=self.folder, env=self.env).stdout

    def start_store(self, command):
        log = self.folder / "store.log"
        store = started([*command, "--port=0"], log, cwd=self.folder, env=self.env)
        self.running.enter_context(store)
        line = eventually(lambda: re.search(r"export .*\n", log.read_text()))[0]
        self.env |= dict(pair.split("=") for pair in line.split()[1:])
        return re.sub(r":\d+", ":8081", line)

    def visit_dashboard(self, command):
        with serving(command, self.folder, self.env) as url:
            overview = requests.get(url).text
            link = re.search(r'href="(/aggregates/revenue[^"]*)"', overview)[1]
            page = requests.get(url + link).text
        assert "124.98" in overview
        assert all(product in page for product in ["cap", "scarf", "beret"])
        line = re.search(r"Serving on .*", (self.folder / "serve.log").read_text())[0]
        return line.replace(url, "http://127.0.0.1:8080")


def test_each_step_prints_what_the_page_shows(programs, tmp_path):
    with contextlib.ExitStack() as running:
        terminal = Terminal(programs, tmp_path, running)
        for language, text in docs.blocks(PAGE):
            if language == "console":
                for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
                    assert terminal.type(line).strip() == shown.strip(), line
            elif language != "sh":
                (tmp_path / docs.file_name(text)).write_text(text)
                # Python would miss an edit that is made in the same second and keeps the length.
                shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
        assert terminal.python(VISIT) == "{'caps': '39.98'} True\n"
