"""The catalog: the declarations that a namespace has seen, and which of them can be trusted.

`held` lists this process's declarations, `entries` and `catalog` are the stored form, and `sync`
compares the two, asking `admission` about each declaration that is new.
"""
