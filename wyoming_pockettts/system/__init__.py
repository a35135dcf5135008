"""The operating system, and plumbing that knows nothing of speech."""
