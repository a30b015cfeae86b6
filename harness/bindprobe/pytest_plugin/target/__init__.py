"""Runs inside a fresh process of the interpreter that runs pytest."""
