"""Converts models that other programs saved."""
