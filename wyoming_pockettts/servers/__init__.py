"""The servers: each takes a protocol in and hands requests to the speech service."""
