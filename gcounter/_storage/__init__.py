"""The stored format of counters, which later releases must stay able to read: docs/storage.md."""
