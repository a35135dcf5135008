"""The models that turn words into sound, behind one protocol."""
