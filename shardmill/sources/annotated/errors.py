"""What is wrong with one annotation file."""


class BadAnnotation(Exception):
    """The message follows the file's name, and starts with the place in it."""
