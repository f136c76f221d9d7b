"""The ground floor: NDB's private names and our patches to it, protobufs, RPCs and retries."""
