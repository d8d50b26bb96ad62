"""Reading corpora as people keep them. `sources.py` finds the files, and `corpus.py` reads them."""
