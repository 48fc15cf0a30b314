"""The batch job that groups clusters into identities. It may import trainer.pcgrbm and core."""
