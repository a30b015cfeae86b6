"""Where a case runs: pinned, cached Python environments and JVM class paths."""
