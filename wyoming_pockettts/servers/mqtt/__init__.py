"""MQTT: announcements in, events and states out."""
