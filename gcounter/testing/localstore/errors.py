"""The errors that the store raises, and the gRPC statuses that it answers with."""

from grpc import StatusCode


class UnusableFolder(Exception):
    """The folder cannot hold a store, or holds one that is locked or in a later format."""


class Refusal(Exception):
    """Ends a call with a gRPC status."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid(message: str) -> Refusal:
    return Refusal(StatusCode.INVALID_ARGUMENT, message)


def unimplemented(what: str) -> Refusal:
    return Refusal(StatusCode.UNIMPLEMENTED, f"The local store does not serve {what}.")
