"""The online training loop: its pool of clusters, schedule, checkpoints and validation gate.

It may import trainer.fitting, trainer.evaluation and core.
"""
