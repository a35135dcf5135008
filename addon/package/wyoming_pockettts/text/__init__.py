"""From text as homes send it to words and pauses. Pure and incremental."""
