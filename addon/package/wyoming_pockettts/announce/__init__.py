"""Announcements: queues, and the targets that play them."""
