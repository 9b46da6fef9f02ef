"""Decoding one video file, and turning it into the frames that are stored."""
