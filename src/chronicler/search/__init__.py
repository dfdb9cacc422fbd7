"""The SQLite index behind `list`, `search` and `stats`: its schema, queries, ranking and usage.

This package touches only the index file, all of which can be rebuilt from the raw files. Any
process may query the index, but only the writer may use `index_writer.py` to change it.
"""
