"""The error that users are meant to see."""


class InputError(ValueError):
    """Input or usage that cannot work. The message names the cause and the next step."""
