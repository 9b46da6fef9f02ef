"""Empty, until its line leaves the layers contract."""
