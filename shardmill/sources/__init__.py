"""A folder for each source format. `config/formats.py` finds them; `base.py` has their protocol."""
