"""Columns of text, and the loops over them that no library has."""
