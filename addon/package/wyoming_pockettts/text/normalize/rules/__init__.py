"""The rules that all languages share, one module for each family of things to read."""
