"""A user's files pass mypy and pyright: the docs' examples, and everyday uses of a model."""

import json
import sys

import pytest

from tests.platform.processes import ROOT, run
from tests.support.docs import examples, files

pytestmark = pytest.mark.slow(store="local")

EVERYDAY = """
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any, assert_type

import gcounter
from google.cloud import ndb


class Review(gcounter.CountedModel):
    stars = gcounter.SumProperty("stars")
    tags = gcounter.StringProperty("tag:%s", repeated=True)
    is_rave = gcounter.ComputedProperty(lambda review: review.stars > 4, "raves", "BooleanProperty")
    price = ndb.FloatProperty()

    reviews = gcounter.Count("reviews", by=["stars", gcounter.Bands("price", [0, 10])])
    all_stars = gcounter.Sum("all stars", of="stars")
    spent = gcounter.Sum("spent", of="price", places=2, where={"stars >": 3})
    rating = gcounter.Average("rating", of="stars", by="tags")


review = Review(stars=3)
review.stars = 4
review.stars += 1
review.stars = None
review.tags.append("kind")
review.put()
Review.query(Review.stars > 3, Review.tags == "kind").order(-Review.stars).fetch()

assert_type(Review.stars.get_count(), int)
assert_type(Review.reviews[5].get(), int)
assert_type(Review.all_stars.get(), int)
assert_type(Review.spent.get(), Decimal)
assert_type(Review.rating.get_many(["kind"]), dict[str, Decimal | None])
assert_type(Review.rating.groups().items[0].result, Decimal | None)
assert_type(Review.spent.filter({}).get(), Decimal)
assert_type(Review.reviews.count_distinct("price"), int)
assert_type(Review.reviews.percentile([50, 95]), list[Any])
assert_type(Review.reviews.rows(), Iterator[dict[str, Any]])
assert_type(Review.spent.series(date.min, date.max, "week"), list[tuple[date, Decimal]])
assert_type(Review.spent.series(date.min, date.max, "hour"), list[tuple[datetime, Decimal]])

# Each checker reports an ignore that is not needed, so these must be caught.
Review.stars.counter_name() + 1  # type: ignore
Review.reviews.groups(order="size")  # type: ignore
"""

# A page may show a class before and after a change, and may use names of the reader's own.
MYPY = """
[mypy]
check_untyped_defs = True
warn_unused_ignores = True
[mypy-page_*]
disable_error_code = no-redef, name-defined
[mypy-google.cloud.*]
ignore_missing_imports = True
"""
PYRIGHT = {
    "reportUnnecessaryTypeIgnoreComment": "error",
    "reportRedeclaration": False,
    "reportUndefinedVariable": False,
}


@pytest.fixture
def project(tmp_path):
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        programs = files(page) or {f"page_{page.stem.replace('-', '_')}.py": examples(page)}
        for name, text in programs.items():
            (tmp_path / name).write_text(text)
    (tmp_path / "everyday.py").write_text(EVERYDAY)
    return tmp_path


def test_mypy(project, programs):
    pages = ",".join(page.stem for page in project.glob("page_*.py"))
    (project / "mypy.ini").write_text(MYPY.replace("page_*", pages))
    run(sys.executable, "-m", "mypy", "--python-executable", programs / "python", ".", cwd=project)


def test_pyright(project, programs):
    (project / "pyrightconfig.json").write_text(json.dumps(PYRIGHT))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", programs / "python"]
    report = json.loads(run(*command, cwd=project).stdout)
    assert report["summary"]["filesAnalyzed"] == len(list(project.glob("*.py")))
