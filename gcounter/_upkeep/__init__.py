"""Work that keeps counters cheap to read, and repairs them: the fold and the recount."""
