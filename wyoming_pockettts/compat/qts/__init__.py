"""What clients of the qts server send and expect. `servers/http` serves it."""
