"""The exception that is raised for a user's mistake."""


class InputError(ValueError):
    """A file, option or model cannot be used. The message says where, why, and how to fix it."""
