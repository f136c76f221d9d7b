"""Exact reads: the stored totals plus the deltas of pending shards. Each is a `Task` generator."""
