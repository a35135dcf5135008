"""Decides where sentences end."""
