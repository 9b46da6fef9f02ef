"""Suspect labels and outliers, from a vector for each record."""
