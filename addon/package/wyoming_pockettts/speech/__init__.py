"""The one path that all speech takes."""
