"""All that talks to Home Assistant and its Supervisor."""
