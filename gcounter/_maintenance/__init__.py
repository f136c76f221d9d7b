"""Work that keeps counters cheap to read: the fold, and the sweep of old rows."""
