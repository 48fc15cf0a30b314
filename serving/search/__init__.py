"""A serving node without HTTP: its indexes, ranking, calibration and verdicts. It may import core."""
