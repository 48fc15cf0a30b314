"""mAP, CMC and the verification ROC on labelled pictures. It may import trainer.labelled and core."""
