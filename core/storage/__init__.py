"""Files on disk: SQLite, atomic writes, the clock that expiry trusts, and the interface of a store.

This is the lowest layer. It imports only core's records and errors.
"""
