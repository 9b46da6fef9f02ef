"""--derive and --where: SQL expressions, checked and then evaluated on Arrow columns."""
