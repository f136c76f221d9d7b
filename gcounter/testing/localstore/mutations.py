"""A commit's mutations: their guards, their order and their results."""

from grpc import StatusCode

from . import limits
from .changes import Change
from .encoding import encode_key
from .errors import Refusal, invalid
from .messages import EntityResult, Message, Mutation, partition_of, refuse_fields
from .tables import Writer


def apply(writer: Writer, request: Message, response: Message) -> None:
    """Check a commit's mutations in order, and hand `writer` the net change to each entity."""
    stored: dict[bytes, Message | None] = {}  # Before the commit.
    current: dict[bytes, Message | None] = {}  # After the mutations so far.
    strategies: dict[bytes, int] = {}
    for mutation in request.mutations:
        outcome = response.mutation_results.add()
        key = _checked_key(writer, request, mutation, outcome)
        strategy = mutation.conflict_resolution_strategy
        if strategies.setdefault(key, strategy) != strategy:
            raise invalid("One entity's mutations must have the same conflict resolution strategy.")
        if key in stored:
            _check_repeat(request, mutation, current[key])
        else:
            stored[key] = current[key] = writer.get(key)
        if _conflicts(mutation, stored[key]):
            outcome.conflict_detected = True
        else:
            current[key] = _mutate(mutation, current[key], writer.time)
        if result := current[key]:
            outcome.version = result.version
            outcome.create_time.CopyFrom(result.create_time)
            outcome.update_time.CopyFrom(result.update_time)
        else:
            outcome.version = writer.time
    for key, result in current.items():
        if result is not stored[key]:
            writer.changes.append(Change(key, stored[key], result))
    if request.mode != request.NON_TRANSACTIONAL:
        weight = sum(change.weight() for change in writer.changes)
        what = "The transaction, with its index entries and the entities that it deletes,"
        limits.check_size(what, weight, limits.COMMIT_BYTES)


def complete(writer: Writer, key: Message) -> bool:
    """Give the key an id if it lacks one, and say whether it did."""
    if not key.path or key.path[-1].WhichOneof("id_type"):
        return False
    key.path[-1].id = writer.allocate_id()
    return True


def _checked_key(writer: Writer, request: Message, mutation: Message, outcome: Message) -> bytes:
    refuse_fields(mutation, "update_time", "property_mask", "property_transforms")
    operation = mutation.WhichOneof("operation")
    if not operation:
        raise invalid("A mutation has no operation.")
    if mutation.conflict_resolution_strategy and not mutation.HasField("base_version"):
        raise invalid("A conflict resolution strategy needs a base version.")
    key = mutation.delete if operation == "delete" else getattr(mutation, operation).key
    partition_of(key.partition_id, request)
    if operation in ("insert", "upsert") and complete(writer, key):
        outcome.key.CopyFrom(key)
    limits.check_key(key, writing=True)
    if operation != "delete":
        limits.check_entity(getattr(mutation, operation))
    return encode_key(key)


def _check_repeat(request: Message, mutation: Message, earlier: Message | None) -> None:
    if request.mode == request.NON_TRANSACTIONAL:
        raise invalid("A non-transactional commit may not mutate one entity twice.")
    if mutation.HasField("insert" if earlier else "update"):
        raise invalid("A commit may not insert what it has written, or update what it has deleted.")


def _conflicts(mutation: Message, old: Message | None) -> bool:
    """Whether to skip a mutation whose base version is stale. With FAIL, the commit fails."""
    version = old.version if old else 0
    if not mutation.HasField("base_version") or mutation.base_version == version:
        return False
    if mutation.conflict_resolution_strategy == Mutation.FAIL:
        raise Refusal(
            StatusCode.FAILED_PRECONDITION,
            f"The stored version ({version}) is not the base version ({mutation.base_version}).",
        )
    return True


def _mutate(mutation: Message, old: Message | None, time: int) -> Message | None:
    operation = mutation.WhichOneof("operation")
    if operation == "delete":
        return None
    if operation == "insert" and old:
        raise Refusal(StatusCode.ALREADY_EXISTS, "The entity to insert already exists.")
    if operation == "update" and not old:
        raise Refusal(StatusCode.NOT_FOUND, "There is no entity to update.")
    entity = getattr(mutation, operation)
    if old and old.entity == entity:
        return old  # As in Datastore, a write that changes nothing keeps the version.
    new = EntityResult(entity=entity, version=time)
    new.update_time.FromMicroseconds(time)
    new.create_time.CopyFrom(old.create_time if old else new.update_time)
    return new
