"""Global motion compensation: how a camera moved between two frames, by sparse optical flow."""

import cv2
import numpy as np

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte. Distances are in the thumbnail's pixels.
MIN_CORNERS, MAX_CORNERS = 12, 60  # background features that an estimate is made from
CORNER_QUALITY, CORNER_SPACING = 0.03, 7  # for OpenCV's Shi-Tomasi detector
STILL_SHARE, STILL_PIXELS = 0.3, 0.3  # the camera is still if this share of the corners moved by less than this
INLIER_PIXELS = 1.5


def camera_motion(before: np.ndarray, after: np.ndarray, people: np.ndarray, zoom: float) -> np.ndarray | None:
    """The 2 x 3 similarity from one thumbnail to the next, in the pixels of a frame `zoom` times their size.

    None if the background stood still, or shows too little to tell.
    """
    background = np.full(before.shape, 255, np.uint8)
    for left, top, right, bottom in (people[:, :4] / zoom + [-2, -2, 3, 3]).clip(0, 10_000).astype(int):
        background[top:bottom, left:right] = 0
    corners = cv2.goodFeaturesToTrack(before, MAX_CORNERS, CORNER_QUALITY, CORNER_SPACING, mask=background)
    if corners is None or len(corners) < MIN_CORNERS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(11, 11))
    corners, moved = corners[found > 0], moved[found > 0]
    if len(corners) < MIN_CORNERS or np.quantile(np.abs(moved - corners).max(1), STILL_SHARE) < STILL_PIXELS:
        return None
    warp, inliers = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=INLIER_PIXELS)
    return warp * [1, 1, zoom] if warp is not None and inliers.sum() >= MIN_CORNERS / 2 else None
