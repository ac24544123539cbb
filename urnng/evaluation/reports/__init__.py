"""Reads finished runs, and sets them side by side in tables and on a page."""
