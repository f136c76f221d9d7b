"""The save path: from NDB's commit to a commit that also stores the changes to counters.

`interception` catches NDB's RPCs. `commits` learns from `memory` what a commit replaces, has
`batches` add the guards and shards, and sends the result. `aftercare` then requests maintenance.
`changes` brings in events and `Counter.apply`, and `transactions` holds a transaction's state.
"""
