"""The fields of Datastore's messages that the library uses.

A field that holds another message is a read-only property, as it is in protobuf: fill it in place.
"""

from collections.abc import Iterable, Sequence
from typing import Generic, Self, TypeVar

from google.protobuf.internal.containers import MessageMap
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as Repeated
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import NullValue
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.wrappers_pb2 import Int32Value

Reply = TypeVar("Reply")

class _Message(Message):
    def __init__(self, **fields: object) -> None: ...
    def CopyFrom(self, other: Self) -> None: ...
    def HasField(self, name: str) -> bool: ...
    def ClearField(self, name: str) -> None: ...
    def WhichOneof(self, name: str) -> str | None: ...

# Entities

class PartitionId(_Message):
    project_id: str
    database_id: str
    namespace_id: str

class _PathElement(_Message):
    kind: str
    id: int
    name: str

class Key(_Message):
    @property
    def partition_id(self) -> PartitionId: ...
    @property
    def path(self) -> Repeated[_PathElement]: ...

class _ArrayValue(_Message):
    @property
    def values(self) -> Repeated[Value]: ...

class _LatLng(_Message):
    latitude: float
    longitude: float

class Value(_Message):
    null_value: NullValue.ValueType
    boolean_value: bool
    integer_value: int
    double_value: float
    string_value: str
    blob_value: bytes
    meaning: int
    exclude_from_indexes: bool
    @property
    def timestamp_value(self) -> Timestamp: ...
    @property
    def key_value(self) -> Key: ...
    @property
    def geo_point_value(self) -> _LatLng: ...
    @property
    def entity_value(self) -> Entity: ...
    @property
    def array_value(self) -> _ArrayValue: ...

class Entity(_Message):
    def __init__(self, *, key: Key = ...) -> None: ...
    @property
    def key(self) -> Key: ...
    @property
    def properties(self) -> MessageMap[str, Value]: ...

class EntityResult(_Message):
    version: int
    cursor: bytes
    @property
    def entity(self) -> Entity: ...
    @property
    def create_time(self) -> Timestamp: ...
    @property
    def update_time(self) -> Timestamp: ...

# Mutations

class Mutation(_Message):
    base_version: int
    conflict_resolution_strategy: int
    def __init__(
        self, *, insert: Entity = ..., upsert: Entity = ..., delete: Key = ...
    ) -> None: ...
    @property
    def insert(self) -> Entity: ...
    @property
    def upsert(self) -> Entity: ...
    @property
    def delete(self) -> Key: ...

class MutationResult(_Message):
    version: int
    conflict_detected: bool
    @property
    def key(self) -> Key: ...
    @property
    def update_time(self) -> Timestamp: ...

# Queries

class _KindExpression(_Message):
    name: str

class _PropertyReference(_Message):
    name: str

class _Projection(_Message):
    @property
    def property(self) -> _PropertyReference: ...

class _PropertyOrder(_Message):
    direction: int
    @property
    def property(self) -> _PropertyReference: ...

class _PropertyFilter(_Message):
    op: int
    @property
    def value(self) -> Value: ...
    @property
    def property(self) -> _PropertyReference: ...

class _CompositeFilter(_Message):
    op: int
    @property
    def filters(self) -> Repeated[Filter]: ...

class Filter(_Message):
    @property
    def composite_filter(self) -> _CompositeFilter: ...
    @property
    def property_filter(self) -> _PropertyFilter: ...

class Query(_Message):
    start_cursor: bytes
    end_cursor: bytes
    offset: int
    @property
    def kind(self) -> Repeated[_KindExpression]: ...
    @property
    def projection(self) -> Repeated[_Projection]: ...
    @property
    def filter(self) -> Filter: ...
    @property
    def order(self) -> Repeated[_PropertyOrder]: ...
    @property
    def limit(self) -> Int32Value: ...

class _QueryResultBatch(_Message):
    entity_result_type: int
    end_cursor: bytes
    more_results: int
    @property
    def entity_results(self) -> Sequence[EntityResult]: ...
    @property
    def read_time(self) -> Timestamp: ...

class _AggregationResult(_Message):
    @property
    def aggregate_properties(self) -> MessageMap[str, Value]: ...

class _AggregationResultBatch(_Message):
    @property
    def aggregation_results(self) -> Sequence[_AggregationResult]: ...
    @property
    def read_time(self) -> Timestamp: ...

# Requests, each with the type of its reply

class Request(_Message, Generic[Reply]):
    project_id: str
    database_id: str

class _ReadOptions(_Message):
    transaction: bytes
    @property
    def read_time(self) -> Timestamp: ...

class LookupRequest(Request[LookupResponse]):
    @property
    def read_options(self) -> _ReadOptions: ...
    @property
    def keys(self) -> Repeated[Key]: ...

class LookupResponse(_Message):
    @property
    def found(self) -> Sequence[EntityResult]: ...
    @property
    def missing(self) -> Sequence[EntityResult]: ...
    @property
    def deferred(self) -> Sequence[Key]: ...
    @property
    def read_time(self) -> Timestamp: ...

class RunQueryRequest(Request[RunQueryResponse]):
    @property
    def partition_id(self) -> PartitionId: ...
    @property
    def read_options(self) -> _ReadOptions: ...
    @property
    def query(self) -> Query: ...

class RunQueryResponse(_Message):
    @property
    def batch(self) -> _QueryResultBatch: ...

class RunAggregationQueryRequest(Request[RunAggregationQueryResponse]):
    @property
    def partition_id(self) -> PartitionId: ...
    @property
    def read_options(self) -> _ReadOptions: ...

class RunAggregationQueryResponse(_Message):
    @property
    def batch(self) -> _AggregationResultBatch: ...

class AllocateIdsRequest(Request[AllocateIdsResponse]):
    @property
    def keys(self) -> Repeated[Key]: ...

class AllocateIdsResponse(_Message):
    @property
    def keys(self) -> Sequence[Key]: ...

class BeginTransactionRequest(Request[BeginTransactionResponse]): ...

class BeginTransactionResponse(_Message):
    transaction: bytes

class _TransactionOptions(_Message):
    @property
    def read_write(self) -> Message: ...

class CommitRequest(Request[CommitResponse]):
    mode: int
    transaction: bytes
    @property
    def single_use_transaction(self) -> _TransactionOptions: ...
    @property
    def mutations(self) -> Repeated[Mutation]: ...

class CommitResponse(_Message):
    def __init__(self, *, mutation_results: Iterable[MutationResult] = ...) -> None: ...
    @property
    def mutation_results(self) -> Repeated[MutationResult]: ...
    @property
    def commit_time(self) -> Timestamp: ...

class RollbackRequest(Request[RollbackResponse]):
    transaction: bytes

class RollbackResponse(_Message): ...
