"""An NDB client for a store on this machine."""

import grpc
from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb
from google.cloud.datastore_v1.services.datastore.transports import DatastoreGrpcTransport

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


def local_client(host: str, project: str, database: str = "") -> ndb.Client:
    """A client for the local store or the emulator at `host`, without TLS or credentials.

    NDB makes one only when DATASTORE_EMULATOR_HOST is set. Setting that would send every later
    client and child process here too, so the client gets its channel directly.
    """
    client = ndb.Client(
        project=project,
        database=database or None,
        credentials=AnonymousCredentials(),
        client_options={"api_endpoint": host},
    )
    client.host, client.secure = host, False
    client.stub = DatastoreGrpcTransport(channel=grpc.insecure_channel(host, _CHANNEL_OPTIONS))
    return client
