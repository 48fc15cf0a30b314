"""Evidence that two clusters show one person or two, and the agglomerative clustering that weighs it.

`linker.py` is the way in. Pseudo-labels, identities and calibration all come from it. It may import the rest of core.
"""
