"""Blank, badly lit, blurry and odd-sized images, judged against the rest of their set."""
