"""SOURCE and the sources that --add names, read as one."""
