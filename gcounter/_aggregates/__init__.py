"""Aggregates: `Count`, `Sum` and `Average`, as rules to count by and as groups to read.

A declaration's `dimensions`, `conditions` and `amounts` make its rules. Its `definition` is the
part that is plain data, and is all that `groups` need in order to read its counters.
"""
