"""Tables with a box on each row."""
