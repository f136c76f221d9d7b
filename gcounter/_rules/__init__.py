"""From a stored entity to the counters that it is in: `counts(entity)`. Nothing here makes RPCs."""
