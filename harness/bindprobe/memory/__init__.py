"""Bugs that make no noise: misused memory, and resources that only grow."""
