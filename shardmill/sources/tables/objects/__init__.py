"""Hugging Face's `objects`: the boxes in each row of a table of images."""
