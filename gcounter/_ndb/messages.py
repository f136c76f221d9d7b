"""Datastore's protobuf classes, without the proto-plus wrappers that are too slow for a save.

Protobuf creates these classes at run time, so `messages.pyi` describes them for type checkers.
"""

from typing import Generic, TypeVar

from google.cloud.datastore_v1 import types

Reply = TypeVar("Reply")


class Request(Generic[Reply]):
    """Stands for any request in an annotation."""


PartitionId = types.PartitionId.pb()
Key = types.Key.pb()
Value = types.Value.pb()
Entity = types.Entity.pb()
EntityResult = types.EntityResult.pb()
Mutation = types.Mutation.pb()
MutationResult = types.MutationResult.pb()
Filter = types.Filter.pb()
Query = types.Query.pb()

LookupRequest = types.LookupRequest.pb()
LookupResponse = types.LookupResponse.pb()
RunQueryRequest = types.RunQueryRequest.pb()
RunQueryResponse = types.RunQueryResponse.pb()
RunAggregationQueryRequest = types.RunAggregationQueryRequest.pb()
RunAggregationQueryResponse = types.RunAggregationQueryResponse.pb()
AllocateIdsRequest = types.AllocateIdsRequest.pb()
AllocateIdsResponse = types.AllocateIdsResponse.pb()
BeginTransactionRequest = types.BeginTransactionRequest.pb()
BeginTransactionResponse = types.BeginTransactionResponse.pb()
CommitRequest = types.CommitRequest.pb()
CommitResponse = types.CommitResponse.pb()
RollbackRequest = types.RollbackRequest.pb()
RollbackResponse = types.RollbackResponse.pb()
