"""Shards and totals: how actions are written, read and folded."""
