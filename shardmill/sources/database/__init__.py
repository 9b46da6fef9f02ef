"""The result of a query on SQLite or PostgreSQL as a source."""
