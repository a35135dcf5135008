"""The MQTT door: announcements in, events and states out."""
