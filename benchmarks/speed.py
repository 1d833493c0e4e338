"""Time every user-facing operation, and print a Markdown table.

The --speech directory contains arctic/{train,valid,test}, librispeech, ljspeech/{adapt,test},
grid-mouths and ema-samples. Commands are timed as whole processes, with warm caches unless noted.
"""

import argparse
import tempfile
from pathlib import Path

import speed_commands
import speed_ratios
from timing import print_header

BENCHMARKS = speed_ratios.BENCHMARKS | speed_commands.BENCHMARKS


def parse_path(text):
    return Path(text).absolute()  # commands run in their checkout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=parse_path, required=True, help="the recordings")
    parser.add_argument("--before", type=parse_path, help="a checkout of the earlier release")
    parser.add_argument("--peer", type=parse_path, help="the gama_tts program")
    parser.add_argument("--peer-voice", type=parse_path, help="the voice directory of gama_tts")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--keep", type=parse_path, help="a new directory for the outputs")
    options = parser.parse_args()
    if options.before and not (options.before / "tubetalk/__main__.py").is_file():
        parser.error(f"{options.before} is not a checkout of tubetalk")
    print_header()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.only:
            output_directory = Path(options.keep or temporary_directory, name)
            output_directory.mkdir(parents=True)
            BENCHMARKS[name](options, output_directory)


if __name__ == "__main__":
    main()
