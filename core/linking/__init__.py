"""Evidence that two clusters are one person or two, and the linkage that weighs it."""
