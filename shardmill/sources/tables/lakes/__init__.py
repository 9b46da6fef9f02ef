"""Folders of tables as Hive, Spark and Delta Lake lay them out."""
