"""Views of outcomes: terminal, JSON, JUnit, GitHub and HTML. None of them runs anything."""
