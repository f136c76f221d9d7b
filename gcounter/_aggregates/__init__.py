"""Reading aggregates. A read needs only the aggregate's `Definition`, which is plain data.

`groups` is the public API. Each read in `queries` traverses the tree of groups (`walks`) and then
reduces what it found. `group_paths` identifies a group and its filter. `dimensions` turns a
filter's conditions into ranges of group keys (`selections`).
"""
