"""Declarations as plain data, and the counters that they put a stored entity in.

Start with `declarations` and `counts`. Nothing here makes an RPC, and counting needs no model.
"""
