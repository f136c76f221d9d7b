"""The lowest layer: NDB's private names and our patches to it, protobufs, RPCs and retries."""
