"""The questions that a user can ask of an archive, with one module for each.

`chronicle.py` gathers them into the `Chronicle` class, which the command line, the MCP server and
other programs call. This package reads the index and the ledger, and prints nothing. It changes the
archive only by running the writer.
"""
