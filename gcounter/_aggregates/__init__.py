"""Reading aggregates. All that it needs of one is its `Definition`, which is plain data.

`groups` is the public face. Each read in `queries` is a walk down the tree of groups (`walks`) and
a small reduction. `group_paths` says which group is meant, and `dimensions` turn the conditions of
a filter into `selections` of keys.
"""
