"""Whether a namespace's counters can be trusted: `watch` keeps track, and `gate` guards reads."""
