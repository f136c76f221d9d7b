"""Releases whose slug functions differ, which the catalog can tell only by their source."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.building.helpers import (
    BY_SLUG,
    interrupt,
    minutes_with_a_job,
    states,
    store_old,
    use,
    version,
)


def test_no_rebuild_undoes_a_recount(with_upkeep, clock):
    changed = version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.title))
    with with_upkeep(BY_SLUG) as Member:
        Member(plan="pro").put()
    with with_upkeep(changed):
        gcounter.recount(fix=True)
    with with_upkeep(version((), base=ndb.Model)) as Member:
        Member(plan="pro").put()
    with with_upkeep(BY_SLUG):
        minutes_with_a_job(clock, 10)
    with with_upkeep(changed):
        assert Counter.descendants("plan") == {"plan:Pro": 2}


def test_a_recount_before_the_first_build_is_not_undone(with_upkeep, clock):
    changed = version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.title))
    with with_upkeep(BY_SLUG):
        store_old(1)
        use()
    with with_upkeep(changed):
        gcounter.recount(fix=True)
    with with_upkeep(BY_SLUG):
        minutes_with_a_job(clock, 20)
    with with_upkeep(changed):
        assert Counter.descendants("plan") == {"plan:Pro": 1}


def test_an_old_releases_upkeep_does_not_work_on_a_recount(with_upkeep, clock, tiny_limits):
    changed = version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.title))
    with with_upkeep(BY_SLUG) as Member:
        ndb.put_multi(Member(plan="pro") for _ in range(30))
    with with_upkeep(changed):
        gcounter.recount(fix=True)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(fix=True, progress=interrupt)
    with with_upkeep(BY_SLUG):
        minutes_with_a_job(clock, 5)
    with with_upkeep(changed):
        assert Counter.descendants("plan") == {"plan:Pro": 30}


def test_a_new_text_with_a_new_slug_function_leaves_the_old_version_right(with_upkeep):
    renamed = version((), plan=lambda: gcounter.StringProperty("plan2:%s", slug=str.title))
    with with_upkeep(BY_SLUG) as Member:
        Member(id=1, plan="pro").put()
    with with_upkeep(renamed):
        ndb.Key("Member", 1).delete()
    with with_upkeep(BY_SLUG):
        assert Counter.descendants("plan") == {}


def test_anothers_declaration_whose_slug_function_raises_refuses_no_put(with_upkeep):
    def strict(value):
        return {"pro": "pro"}[value]

    renamed = version((), plan=lambda: gcounter.StringProperty("plan2:%s", slug=strict))
    with with_upkeep(BY_SLUG) as Member:
        Member(id=1, plan="free").put()
    with with_upkeep(renamed) as Member:
        assert Member(id=1, plan="pro").put().get().plan == "pro"


def test_a_comment_or_a_name_makes_no_other_version(with_upkeep, clock):
    def serving(value):
        return value.upper()

    def commented(value):
        return value.upper()  # Only a comment and the name differ.

    def declare(slug):
        return version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=slug))

    with with_upkeep(declare(serving)) as Member:
        Member(plan="pro").put()
    with with_upkeep(declare(commented)):
        assert gcounter.recount(fix=True) == {}
    with with_upkeep(version((), base=ndb.Model)) as Member:
        Member(plan="pro").put()
    with with_upkeep(declare(serving)):
        minutes_with_a_job(clock, 3 * 24 * 60, step=24 * 60)
        assert Counter.get_count("plan:PRO") == 2


def test_a_lambda_is_the_same_function_beside_a_new_text(with_upkeep):
    def old():
        return gcounter.StringProperty("plan:%s", slug=lambda text: text.upper())

    def new():
        return gcounter.StringProperty("tier:%s", slug=lambda text: text.upper())

    with with_upkeep(version((), plan=old)) as Member:
        Member(plan="pro").put()
    with with_upkeep(version((), plan=new)) as Member:
        Member(plan="pro").put()
        assert states()["plan:%s"] == "ready"


def test_a_first_build_by_recount_keeps_the_later_checks(with_upkeep, clock):
    with with_upkeep(BY_SLUG):
        store_old(1)
        gcounter.recount(fix=True)
        store_old(2, prefix="later")
        minutes_with_a_job(clock, 20)
        assert Counter.get_count("plan:PRO") == 3
