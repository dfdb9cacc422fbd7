"""Search by meaning: the embedding model, the format of the stored vectors, and their ranking.

This package never changes the archive. `model`, `download` and `similarity` need the packages of
the extra `meaning`, so they are imported only where they are used, and never by the daemon.
"""
