"""A parser for each format of log, and the ways of printing a stack that several of them share."""
