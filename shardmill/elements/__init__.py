"""What passes between our transforms and a user's steps: dicts and Examples, as batches."""
