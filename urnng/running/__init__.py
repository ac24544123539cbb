"""Runs a network on whole sentences, for the methods of `Model`."""
