"""The back end of --download: images on web servers."""
