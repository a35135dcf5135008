"""The user's own voices, as files in a folder."""
