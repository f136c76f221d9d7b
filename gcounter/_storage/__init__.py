"""The stored form of counters. It is a promise: docs/storage.md describes it."""
