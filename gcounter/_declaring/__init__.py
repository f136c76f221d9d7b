"""From declarations to `counts(entity)`. Nothing here makes an RPC."""
