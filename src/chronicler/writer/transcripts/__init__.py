"""Replaces transcripts, without ever losing text that only a transcript still has."""
