"""Exact reads: the totals, with the pending shards laid over them. Each read is a task."""
