"""The kinds of place where an announcement can be heard."""
