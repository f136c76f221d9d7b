"""From NDB's commit to ours.

A save passes through `interception`, `batches`, `commits` (which uses `memory` and
`lookups` to learn what is stored, and makes one or more `attempts`) and `aftercare`.
"""
