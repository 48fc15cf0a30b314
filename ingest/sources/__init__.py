"""What sources the user named, and those that are no plain video file. It may import core."""
