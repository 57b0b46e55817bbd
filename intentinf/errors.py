"""Failures that a user can act on. The command line prints them without a traceback."""


class IntentinfError(Exception):
    """The message gives the cause and the fix, in one line."""


class InputError(IntentinfError, ValueError):
    """A file, an argument or a config value cannot be used."""
