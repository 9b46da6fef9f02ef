"""--sequence-by: rows are parked by a hash of their key, sorted, and then shaped as sequences."""
