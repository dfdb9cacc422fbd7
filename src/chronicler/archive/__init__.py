"""The archive's stored form: its folder, the ledger and its records, names, IDs and the lock.

Any code may read an archive through this package. Only `writer` calls the few methods here that
write, and it holds the lock while it does.
"""
