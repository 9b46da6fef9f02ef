"""One call from start to end. The command and the Python calls share these."""
