"""Frames into clusters: when to detect, tracking, and the choice of crops.

It may import tracker and core.
"""
