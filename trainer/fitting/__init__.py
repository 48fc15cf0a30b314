"""Fitting a model to a fixed training set: pseudo-labels, batches, the loss, the head and the backbone.

It may import the modules at the top of trainer, and core.
"""
