"""One module for each input format. `data/registry.py` lists their feeds."""
