"""Live monitoring: Prometheus gauges, and actor status in process titles."""

import threading
import time
from collections.abc import Callable, Mapping

from ray.util.metrics import Gauge

from actors.ray_internals import set_process_title

TITLE_REFRESH_SECONDS = 0.2


class MetricGauges:
    """Exports metrics through Ray. `valid_snr` becomes `ray_tubetalk_valid_snr` in Prometheus."""

    def __init__(self) -> None:
        self._gauges: dict[str, Gauge] = {}

    def set_values(self, metrics: Mapping[str, object]) -> None:
        """Set one gauge for each numeric value. Other values are ignored."""
        for name, value in metrics.items():
            if not isinstance(value, int | float):
                continue
            if name not in self._gauges:
                self._gauges[name] = Gauge(f"tubetalk_{name}", name.replace("_", " "))
            self._gauges[name].set(value)


def start_title_updates(actor_name: str, get_status: Callable[[], str]) -> None:
    """Keep this process's title at `ray::NAME: STATUS`, for `ps` and the dashboard's Cluster tab.

    A daemon thread polls `get_status`, because Ray reads an actor's repr only once, and resets the
    process title before and after every method call.
    """

    def update_title() -> None:
        while True:
            set_process_title(f"ray::{actor_name}: {get_status()}")
            time.sleep(TITLE_REFRESH_SECONDS)

    threading.Thread(target=update_title, daemon=True).start()
