"""Running as the add-on: its options, and what the Supervisor knows."""
