"""The midsagittal section in matplotlib. assets/mouth.js draws the same layers on a canvas."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from tubetalk.view import anatomy
from tubetalk.view.outlines import Layer

LINE_WIDTH_POINTS = 1.0
COMPARISON_WIDTH_RATIO = anatomy.COMPARISON_LINE_WIDTH_MM / anatomy.LINE_WIDTH_MM

# Updates the animated artists for a frame index, and returns them.
FrameUpdater = Callable[[int], list[Artist]]


def plot_mouth(axes: Axes, speaker_poses: Sequence[np.ndarray]) -> FrameUpdater:
    """Plot the first frame of each speaker's (frames, POSE_SIZE) poses.

    The first speaker is filled. Of a second speaker, only the articulators are outlined.
    """
    shapes = []
    for speaker_index, poses in enumerate(speaker_poses):
        for layer in anatomy.COMPARISON_LAYERS if speaker_index else anatomy.LAYERS:
            patch = PathPatch(
                build_path(layer, poses[0]),
                facecolor=layer.fill_color or "none",
                edgecolor=layer.line_color or "none",
                linewidth=LINE_WIDTH_POINTS * (COMPARISON_WIDTH_RATIO if speaker_index else 1),
                joinstyle="round",
                capstyle="round",
            )
            axes.add_artist(patch)
            shapes.append((patch, layer, poses))
    left, right, bottom, top = anatomy.BOUNDS_MM
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()

    def update_frame(frame_index: int) -> list[Artist]:
        for patch, layer, poses in shapes:
            patch.set_path(build_path(layer, poses[frame_index]))
            if layer.opacity_index is not None:
                patch.set_alpha(poses[frame_index, layer.opacity_index])
        return [patch for patch, _, _ in shapes]

    update_frame(0)
    return update_frame


def build_path(layer: Layer, pose: np.ndarray) -> Path:
    """Return the curves of `layer` at `pose`, in mm."""
    codes = [[Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1) for curve in layer.curves]
    return Path(np.concatenate(layer.curves) @ pose, np.concatenate(codes))
