"""From an outcome to its explanation: what it shares with others, what brings it about, and what to try next."""
