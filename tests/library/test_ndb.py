"""Everything that NDB offers keeps working, and keeps counting."""

import copy
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from google.cloud import ndb

import gcounter
from gcounter import Counter, ModelTrackingError
from tests.library.models import Town, Village, tree
from tests.platform.processes import eventually
from tests.support import connect, require


class Atlas(ndb.Model):
    pages = ndb.IntegerProperty(default=0)


def save(*entities):
    ndb.put_multi(entities)
    for entity in entities:
        Counter.apply(entity.get_counter_actions())
    return entities[0].key


@pytest.fixture(params=[Town, Village])
def model(request):
    return request.param


def test_async_calls_and_tasklets(context, model):
    @ndb.tasklet
    def move(place):
        yield place.put_async()
        place.co = "pl"
        yield place.put_async()
        Counter.apply(place.get_counter_actions())
        return place.key

    keys = [future.result() for future in [move(model(co="us")) for _ in range(3)]]
    assert tree() == {"loc:pl": 3}
    ndb.wait_all(ndb.delete_multi_async(keys[:2]))
    assert tree() == {"loc:pl": 1}


def test_one_batch_of_everything(context):
    old = Town(co="de").put()
    futures = [
        ndb.Key(Town, "absent").delete_async(),
        Atlas().put_async(),
        Town(id="twice", co="us").put_async(),
        old.delete_async(),
        Town(id="twice", co="pl").put_async(),
        Town(co="fr").put_async(),
    ]
    results = [future.result() for future in futures]
    assert [key and key.kind() for key in results] == [None, "Atlas", "Town", None, "Town", "Town"]
    assert results[-1].get().co == "fr"
    assert tree() == {"loc:pl": 1, "loc:fr": 1}


def test_a_put_that_nobody_waits_for_in_a_transaction(context, model):
    place = model(co="us")
    ndb.transaction(lambda: place.put_async() and None)
    Counter.apply(place.get_counter_actions())
    assert tree() == {"loc:us": 1}


def test_only_the_last_write_of_a_transaction_counts(context, model):
    @ndb.transactional()
    def churn():
        key = save(model(co="us"))
        key.delete()
        save(model(key=key, co="pl"))

    churn()
    assert tree() == {"loc:pl": 1}


def test_a_put_after_the_commit_is_refused_rather_than_lost(context):
    with pytest.raises(ModelTrackingError, match="already committed"):
        ndb.transaction(lambda: ndb.get_context().call_on_commit(Town(co="us").put))
    later = ndb.non_transactional()(Town(co="us").put)
    ndb.transaction(lambda: ndb.get_context().call_on_commit(later))
    assert tree() == {"loc:us": 1}


def test_a_read_outside_the_transaction_is_not_trusted_inside_it(client, model):
    def move_elsewhere():
        with client.context():
            save(model(key=key, co="pl"))

    @ndb.transactional()
    def delete():
        assert ndb.non_transactional()(key.get)().co == "us"
        with ThreadPoolExecutor() as pool:
            pool.submit(move_elsewhere).result()
        key.delete()

    with client.context(cache_policy=False):
        key = save(model(co="us"))
        delete()
        assert tree() == {}


def test_hooks_without_super(context, model):
    seen = []

    class Hooked(model):
        def _pre_put_hook(self):
            self.co = "pl"

        def _post_put_hook(self, future):
            seen.append(self.last_counter_actions)

        @classmethod
        def _pre_delete_hook(cls, key):
            seen.append(tree())

        @classmethod
        def _post_get_hook(cls, key, future):
            seen.append(future.result().is_new)

    key = save(Hooked(co="us"))
    key.get()
    key.delete()
    assert seen == [{"loc:pl": 1}, False, {"loc:pl": 1}]
    assert tree() == {}


@pytest.mark.parametrize("options", [{"keys_only": True}, {"projection": ["reg"]}])
@pytest.mark.parametrize("run", [lambda work: work(), ndb.transaction])
def test_a_partial_result_then_a_delete(client, model, options, run):
    def delete():
        [found] = model.query().fetch(**options)
        getattr(found, "key", found).delete()

    with client.context():
        save(model(co="us", reg="ca"))
    with client.context():
        run(delete)
        assert tree() == {}


def test_putting_a_projection_is_refused(context, model):
    key = save(model(co="us", reg="ca"))
    with pytest.raises(ModelTrackingError, match="projection"):
        ndb.put_multi(model.query().fetch(projection=["reg"]))
    assert key.get().co == "us"


def test_a_delete_after_a_lookup_that_missed(client, model):
    def create():
        with client.context():
            save(model(id="late", co="us"))

    with client.context(), ThreadPoolExecutor() as pool:
        assert model.get_by_id("late") is None
        pool.submit(create).result()
        ndb.Key(model, "late").delete()
        assert tree() == {}


def test_counters_live_in_their_entities_namespace(client, namespace, model):
    names = [f"{namespace}-a", f"{namespace}-b"]
    with client.context():
        save(*(model(namespace=name, co=name[-1]) for name in names))
        assert tree() == {}
    for name in names:
        with client.context(namespace=name):
            assert gcounter.fold() == 1
            assert tree() == {f"loc:{name[-1]}": 1}


def test_a_named_database(client, namespace, model):
    named = connect(namespace=namespace, database="second")
    with named.context():
        key = save(model(co="us"))
    with named.context():
        save(model(key=key, co="pl"))
        gcounter.fold()
        assert (tree(), gcounter.recount(model)) == ({"loc:pl": 1}, {})
    with client.context():
        assert tree() == {}


def test_parent_keys(context, model):
    atlases = ndb.put_multi([Atlas(), Atlas()])
    save(*(model(parent=atlas, id="same", co="us") for atlas in atlases))

    @ndb.transactional()
    def clear():
        ndb.delete_multi(place.key for place in model.query(ancestor=atlases[0]))

    clear()
    assert tree() == {"loc:us": 1}


def test_nothing_is_added_to_the_entity(context, model, tap):
    key = save(model(co="us"))
    key.get()
    assert set(tap.take()[-1].reply.found[0].entity.properties) == {"co", "reg", "ci"}


def test_a_put_to_the_cache_alone_counts_nothing(context, model):
    with context.new(global_cache=ndb.global_cache._InProcessGlobalCache()).use():
        place = model(id="cached", co="us")
        place.put(use_datastore=False)
    assert place.is_new
    assert tree() == {}


@pytest.mark.parametrize("order", [1, -1])
def test_polymodel(context, order):
    class Animal(*(gcounter.CountedModel, ndb.PolyModel)[::order]):
        home = gcounter.StringProperty("home:%s", name="h")

    class Dog(Animal):
        breed = gcounter.StringProperty("breed:<home>:%s")

    key = Dog(home="farm", breed="pug").put()
    assert tree() == {"home:farm": 1, "breed:farm:pug": 1}
    Counter.incr("breed:farm:pug")
    assert gcounter.recount(Animal, fix=True) == {"breed:farm:pug": (2, 1)}
    Animal(key=key, home="zoo").put()
    assert tree() == {"home:zoo": 1}


def test_a_polymodel_class_that_lost_its_name_is_not_miscounted(context):
    class Boat(gcounter.CountedModel, ndb.PolyModel):
        afloat = gcounter.BooleanProperty("afloat", default=True)

    key = type("Other", (Boat,), {})().put()
    type("Other", (ndb.Model,), {})
    assert tree() == {"afloat": 1}
    key.delete()
    assert tree() == {}


def test_an_expando_field_that_the_base_class_hides_is_not_lost(context):
    key = type("Flag", (ndb.Expando,), {})(is_new="yes").put()
    type("Flag", (gcounter.CountedModel, ndb.Expando), {})
    with pytest.raises(ModelTrackingError, match="would lose its field 'is_new'"):
        key.get()
    type("Flag", (gcounter.CountedModel, ndb.Expando), {"is_new": ndb.StringProperty()})
    assert key.get().put().get().is_new == "yes"


def test_expando(context, model):
    class Open(model, ndb.Expando):
        pass

    place = save(Open(co="us", mayor="Ann", wards=[1, 2], empty=None, extras={})).get()
    assert (place.mayor, place.is_dirty) == ("Ann", False)
    del place.mayor
    assert place.is_dirty
    place.co = "pl"
    save(place)
    assert tree() == {"loc:pl": 1}


@pytest.mark.parametrize("clone", [lambda place: pickle.loads(pickle.dumps(place)), copy.deepcopy])
def test_pickling(client, model, clone):
    with client.context(cache_policy=False):
        place = clone(save(model(co="us")).get())
    with client.context():
        assert (place.is_new, place.is_dirty) == (False, False)
        place.co = "pl"
        save(place)
        assert place.last_counter_actions == {"loc:us": -1, "loc:pl": 1}
        assert tree() == {"loc:pl": 1}


def test_a_copy_does_not_store_the_unread_actions_of_its_original(context):
    place = Village(co="us")
    place.put()
    cached = pickle.loads(pickle.dumps(place))
    assert copy.copy(place).get_counter_actions() == {"loc:us": 1}
    Counter.apply(place.get_counter_actions())
    cached.co = "pl"
    save(cached)
    assert tree() == {"loc:pl": 1}


@pytest.fixture
def redis_cache(tmp_path_factory):
    require(shutil.which("redis-server"), "redis-server")
    socket = str(tmp_path_factory.mktemp("redis") / "s")
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: Path(socket).exists())
            yield ndb.RedisCache(redis.Redis(unix_socket_path=socket))
        finally:
            server.kill()


def test_the_global_cache_on_redis(client, tap, redis_cache, model):
    with client.context(global_cache=redis_cache, cache_policy=False):
        key = save(model(co="us"))
        key.get()
    with client.context():  # A writer that does not know the cache leaves it stale.
        save(model(key=key, co="de"))
    with client.context(global_cache=redis_cache, cache_policy=False):
        tap.take()
        place = key.get()
        assert (place.co, place.is_new, tap.names()) == ("us", False, [])
        place.co = "pl"
        save(place)
        assert (key.get().co, tree()) == ("pl", {"loc:pl": 1})
        ndb.transaction(key.delete)
        assert (key.get(), tree()) == (None, {})


def test_read_modify_write_under_contention(client):
    class Jar(gcounter.CountedModel):
        coins = gcounter.SumProperty("coins", default=0)

    @ndb.transactional(retries=20)
    def drop_in():
        jar = key.get()
        jar.coins += 1
        jar.put()

    def request(_):
        with client.context():
            drop_in()

    with client.context(cache_policy=False), ThreadPoolExecutor(2) as pool:
        key = Jar().put()
        list(pool.map(request, range(4)))
        assert key.get().coins == Counter.get_count("coins") == 4


def test_get_or_insert_by_two_requests_at_once(client, tap, model):
    both_missed = threading.Barrier(2)

    def hold_first_lookups(name, request, send):
        reply = send(request)
        if name == "lookup" and not request.read_options.transaction:
            both_missed.wait(30)
        return reply

    def request(co):
        with client.context():
            place = model.get_or_insert("capital", co=co)
            actions = place.get_counter_actions()
            return place.co, actions

    passing, tap.intercept = tap.intercept, hold_first_lookups
    with ThreadPoolExecutor(2) as pool:
        (winner, actions), (other, more) = pool.map(request, ["us", "pl"])
    tap.intercept = passing
    with client.context():
        Counter.apply(actions)
        Counter.apply(more)
        assert winner == other == model.get_by_id("capital").co
        assert tree() == {f"loc:{winner}": 1}


def test_get_or_insert_takes_ndbs_arguments(context, tap):
    parent = Atlas().put()
    made = Town.get_or_insert_async("a", parent=parent, co="us").result()
    tap.take()
    assert Town.get_or_insert("a", parent=parent, timeout=5, co="pl") == made
    assert tap.names() == ["lookup"]
    ndb.transaction(lambda: Town.get_or_insert("b", co="us"))
    assert tree() == {"loc:us": 2}
    with pytest.raises(TypeError, match="must be a string"):
        Town.get_or_insert(5)


@pytest.mark.parametrize(
    "change",
    ["ndb._datastore_api._datastore_commit = lambda: None", "ndb.Model._put_async = lambda: None"],
)
def test_an_ndb_that_is_built_differently_fails_the_import(change):
    program = (
        "from google.cloud import ndb; import google.cloud.ndb._datastore_api\n"
        f"{change}\n"
        "import gcounter"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: gcounter cannot count with google-cloud-ndb" in result.stderr
