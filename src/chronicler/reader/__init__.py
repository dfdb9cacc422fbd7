"""Reads an archive: renders conversations from their raw files, and checks the files.

Nothing here changes the archive or takes its lock.
"""
