"""Tables: their file formats, their column types, and their rows as records."""
