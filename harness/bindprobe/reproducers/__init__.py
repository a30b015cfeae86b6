"""Reproducer folders, and the gate that replays them."""
