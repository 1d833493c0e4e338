"""Running a study by name and writing its output files."""

import json
from collections.abc import Callable

from tubetalk.formats.manifest import STUDY_ENTRY_NAME, ManifestEntry
from tubetalk.formats.output_paths import check_output_paths
from tubetalk.studies import agent, denoise, pca, predict, units
from tubetalk.studies.data import find_input_files
from tubetalk.studies.options import StudyConfig, StudyName
from tubetalk.studies.reporting import StudyResult
from tubetalk.view.plotting import encode_figure

STUDIES: dict[StudyName, Callable[[StudyConfig], StudyResult]] = {
    "pca": pca.run_pca_study,
    "denoise": denoise.run_denoise_study,
    "agent": agent.run_agent_study,
    "predict": predict.run_predict_study,
    "units": units.run_units_study,
}
METRICS_FILE_NAME = "results.json"
FIGURE_FILE_NAME = "figure.png"


def run_study(config: StudyConfig, overwrite: bool = False) -> list[str]:
    """Run the study, write its files to `config.output_directory`, and return summary lines."""
    directory = config.output_directory
    input_files = find_input_files(config.data_paths + config.test_paths, directory)
    input_paths = [config.model_path, *(input_file.path for input_file in input_files)]
    # These two paths are known in advance, so a conflict is reported before any training.
    common_paths = [directory / METRICS_FILE_NAME, directory / FIGURE_FILE_NAME]
    check_output_paths(common_paths, input_paths, overwrite)

    result = STUDIES[config.name](config)
    metrics = {"study": config.name, "seeds": config.seed_count} | result.metrics
    files = result.extra_files | {
        FIGURE_FILE_NAME: encode_figure(result.figure),
        METRICS_FILE_NAME: json.dumps(metrics, indent=1).encode(),
    }
    check_output_paths([directory / name for name in files], input_paths, overwrite)
    # The manifest marks the study's audio as generated, so that it never becomes an input.
    entry = ManifestEntry(directory, STUDY_ENTRY_NAME, cache_key=None)
    entry.write_files({directory / name: content for name, content in files.items()}, summary={})

    header = "; ".join(
        f"{key}: {metrics[key]}" for key in ("speaker", "articulation") if key in metrics
    )
    return [header, *result.summary_lines]
