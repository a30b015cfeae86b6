"""What `reduce` and `diagnose` need of a script in any language. Each language has an `edits/` that supplies it."""
