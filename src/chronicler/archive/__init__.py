"""The archive on disk: raw copies, the ledger that describes them, transcripts and the index."""
