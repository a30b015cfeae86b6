"""Crash logs: one small parser for each format, and a reader that turns a whole log into Outcomes."""
