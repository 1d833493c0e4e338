"""A two-link arm that learns to trace strokes on a board. See docs/emjem.md.

`python examples/arm.py DIRECTORY` writes the target strokes.
"""

import math
import sys
from pathlib import Path

import numpy as np

from tubetalk import ParameterSpec

FRAME_COUNT = 32
SUBSTEP_COUNT = 4  # integration steps per frame
TIME_STEP_SECONDS = 0.0125
LINK_LENGTH_M = 0.3
REST_ANGLES = (-math.pi / 3, 2 * math.pi / 3)  # shoulder and elbow: the pen is at (0.3, 0)
INERTIA = 0.01  # kg m², at each joint
STIFFNESS = 1.0  # N m / rad, of the spring that returns a joint to rest
DAMPING = 0.2  # N m s / rad
DRY_FRICTION = 0.05  # N m: a smaller torque does not move a joint
WALL_X_M = 0.42  # the pen cannot pass the board's frame
WALL_STIFFNESS = 500.0  # N / m


class Arm:
    """Joint torques in, the pen's (x, y) position in meters out."""

    parameter_spec = ParameterSpec(controls={"shoulder": (-1.5, 1.5), "elbow": (-1.5, 1.5)})

    def simulate(self, controls: np.ndarray, constants: np.ndarray) -> np.ndarray:
        angles, speeds, positions = list(REST_ANGLES), [0.0, 0.0], []
        for torques in controls.tolist():
            for _ in range(SUBSTEP_COUNT):
                x, y = locate_pen(*angles)
                wall_force = WALL_STIFFNESS * max(x - WALL_X_M, 0)
                lever_arms = (y, y - LINK_LENGTH_M * math.sin(angles[0]))
                for joint in (0, 1):
                    torque = torques[joint] + wall_force * lever_arms[joint]
                    torque -= STIFFNESS * (angles[joint] - REST_ANGLES[joint])
                    torque -= DAMPING * speeds[joint]
                    speed = speeds[joint] + torque / INERTIA * TIME_STEP_SECONDS
                    friction = DRY_FRICTION / INERTIA * TIME_STEP_SECONDS
                    speeds[joint] = math.copysign(max(abs(speed) - friction, 0), speed)
                    angles[joint] += speeds[joint] * TIME_STEP_SECONDS
            positions.append(locate_pen(*angles))
        return np.array(positions)

    def score(self, observation: np.ndarray, simulation: np.ndarray) -> float:
        """Return minus the pen's mean distance from the stroke, in millimeters."""
        return -1000 * float(np.linalg.norm(observation - simulation, axis=1).mean())


def locate_pen(shoulder: float, elbow: float) -> tuple[float, float]:
    x = LINK_LENGTH_M * (math.cos(shoulder) + math.cos(shoulder + elbow))
    y = LINK_LENGTH_M * (math.sin(shoulder) + math.sin(shoulder + elbow))
    return x, y


def draw_strokes(count: int, seed: int) -> np.ndarray:
    """Return (count, FRAME_COUNT, 2) random cubic Bézier curves from the pen's rest position."""
    points = np.random.default_rng(seed).uniform((0.1, -0.35), (0.55, 0.35), (count, 4, 2))
    points[:, 0] = locate_pen(*REST_ANGLES)
    t = np.linspace(0, 1, FRAME_COUNT)
    weights = np.stack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3], axis=1)
    return np.minimum(weights @ points, (WALL_X_M, np.inf))


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    np.save(output_directory / "train.npy", draw_strokes(1000, seed=0))
    np.save(output_directory / "test.npy", draw_strokes(200, seed=1))
