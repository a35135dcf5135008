"""Running in a container: the Home Assistant add-on, and the health check of every image."""
