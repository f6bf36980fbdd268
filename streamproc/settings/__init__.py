"""Typed settings, in groups. A command's options are the groups that it inherits."""
