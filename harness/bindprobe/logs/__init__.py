"""Crash logs as people paste them, read into Outcomes by one small parser for each format."""
