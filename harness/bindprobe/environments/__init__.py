"""Where a case runs: pinned, cached Python environments."""
