"""The Datastore calls. Each takes a request and fills in its response."""

from collections.abc import Callable

from . import aggregations, limits, mutations, queries
from .database import Database
from .encoding import encode_key
from .errors import invalid
from .messages import Message, QueryResultBatch, partition_of, refuse_fields
from .plans import plan_query
from .tables import Snapshot
from .transactions import Transaction, Transactions

Summary = Callable[[], object]
"""Gives what a read saw. A transaction that writes compares that again at its commit."""


class Service:
    """Datastore's API over one database file."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._transactions = Transactions()

    def lookup(self, request: Message, response: Message) -> None:
        refuse_fields(request, "property_mask")
        limits.check_size("The lookup", len(request.keys), limits.LOOKUP_KEYS, "keys")
        for key in request.keys:
            partition_of(key.partition_id, request)
            limits.check_key(key, writing=False)
        keys = {encode_key(key): key for key in request.keys}

        def read(snapshot: Snapshot, reply: Message) -> Summary:
            size = request.ByteSize()  # Room for the keys that come back missing or deferred.
            for answered, (encoded, key) in enumerate(keys.items()):
                result = snapshot.get(encoded)
                size += result.ByteSize() if result else 0
                if limits.reply_is_overfull(answered + 1, size):
                    reply.deferred.extend(list(keys.values())[answered:])
                    break
                if result:
                    reply.found.append(result)
                else:
                    reply.missing.add(version=snapshot.time).entity.key.CopyFrom(key)
            return lambda: (_versions(reply.found), len(reply.missing))

        self._read(request.read_options, read, response)

    def run_query(self, request: Message, response: Message) -> None:
        plan = plan_query(request, request.query)

        def read(snapshot: Snapshot, batch: Message) -> Summary:
            queries.run(snapshot, plan, request.query, batch)
            rows = batch.entity_results
            return lambda: (_versions(rows), batch.skipped_results, batch.more_results)

        response.batch.snapshot_version = self._read(request.read_options, read, response.batch)

    def run_aggregation_query(self, request: Message, response: Message) -> None:
        query = request.aggregation_query.nested_query
        plan = plan_query(request, query)
        wanted = aggregations.by_alias(request.aggregation_query.aggregations, plan)

        def read(snapshot: Snapshot, batch: Message) -> Summary:
            result = batch.aggregation_results.add()
            aggregations.run(snapshot, plan, query, wanted, result)
            return lambda: result.SerializeToString(deterministic=True)

        self._read(request.read_options, read, response.batch)
        response.batch.more_results = QueryResultBatch.NO_MORE_RESULTS

    def begin_transaction(self, request: Message, response: Message) -> None:
        response.transaction = self._transactions.begin(request.transaction_options)

    def rollback(self, request: Message, response: Message) -> None:
        self._transactions.end(request.transaction)

    def commit(self, request: Message, response: Message) -> None:
        selector = request.WhichOneof("transaction_selector")
        if bool(selector) == (request.mode == request.NON_TRANSACTIONAL):
            raise invalid("A commit must have a transaction if, and only if, it is transactional.")
        if selector == "transaction":
            transaction = self._transactions.use(request.transaction, last=True)
        else:
            transaction = Transaction(request.single_use_transaction.HasField("read_only"))
        if transaction.read_only and request.mutations:
            raise invalid("A read-only transaction cannot write.")
        limits.check_size("The commit", request.ByteSize(), limits.COMMIT_BYTES)
        with self._database.write() as writer:
            # A transaction that writes nothing saw one consistent snapshot, so it cannot conflict.
            if request.mutations:
                transaction.validate(writer)
            mutations.apply(writer, request, response)
        response.commit_time.FromMicroseconds(writer.time)

    def allocate_ids(self, request: Message, response: Message) -> None:
        with self._database.write() as writer:
            for key in request.keys:
                partition_of(key.partition_id, request)
                if not mutations.complete(writer, key):
                    raise invalid("Ids can be allocated only for incomplete keys.")
                limits.check_key(key, writing=True)
        response.keys.extend(request.keys)

    def _read(
        self, options: Message, read: Callable[[Snapshot, Message], Summary], reply: Message
    ) -> int:
        """Have `read` fill `reply` from the snapshot that `options` name, and give its time."""
        refuse_fields(options, "new_transaction")
        if options.HasField("transaction"):
            transaction = self._transactions.use(options.transaction)
        elif options.HasField("read_time"):
            transaction = Transaction(read_only=True, read_time=options.read_time.ToMicroseconds())
        else:
            transaction = Transaction(read_only=True)
        with transaction.lock, self._database.read(transaction.read_time) as snapshot:
            transaction.read_time = snapshot.time
            summary = read(snapshot, reply)
        if not transaction.read_only:
            blank = type(reply)
            transaction.reads.append((lambda present: read(present, blank())(), summary()))
        reply.read_time.FromMicroseconds(snapshot.time)
        return snapshot.time


def _versions(results: Message) -> list[tuple[bytes, int]]:
    return [(result.entity.key.SerializeToString(), result.version) for result in results]
