"""The pipeline over files, with no broker."""
