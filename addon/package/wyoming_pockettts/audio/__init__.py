"""Finishing, formats and chimes. Pure and incremental."""
