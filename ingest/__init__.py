"""Video, or another tracker's crops, into clusters in the log."""
