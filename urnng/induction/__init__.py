"""Induces trees from plain text. Cues give each span a score, and a weighted vote picks a tree."""
