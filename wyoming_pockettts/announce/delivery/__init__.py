"""Getting each announcement to its speakers: the queues, quiet hours and the journal."""
