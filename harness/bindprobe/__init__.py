"""Diagnose, reproduce and gate failures in bindings of native libraries."""
