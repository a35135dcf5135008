"""Loaded models: their memory, their threads and the standby."""
