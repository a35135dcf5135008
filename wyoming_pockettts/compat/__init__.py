"""What exists only for clients of the qts server and for wyoming-piper's command line."""
