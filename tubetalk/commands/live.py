"""`tubetalk live`: serving the page that mirrors the speaker's mouth."""

import asyncio
import threading
import webbrowser
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from tubetalk.phones.options import LabelOptions
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.live.server import LiveServer


@dataclass(frozen=True, kw_only=True)
class LiveOptions(LabelOptions):
    """See your mouth move as you speak. With recordings, repeat them and get feedback.

    Example: tubetalk live reference.wav
    """

    lessons: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Recordings to repeat, or directories of them."""
    model: Path | None = None
    """A causal model from `tubetalk distill`. Default: the shipped model."""
    language: str | None = None
    """The language of the recordings: a code such as fr or pt-BR, or ipa. Default: English."""
    port: int = 0
    """The port on 127.0.0.1. Default: any free port."""
    browser: bool = True
    """Open the page in the default browser."""
    channel: int | None = None
    """The speech channel of the recordings, counted from 1. Required if the channels differ."""


def run_live(options: LiveOptions) -> None:
    from learner.alignment.user_dictionary import load_dictionary
    from learner.storage.discovery import find_recordings
    from tubetalk.live.lessons import Lessons
    from tubetalk.live.server import LiveServer
    from tubetalk.live.takes import TakeAnalyzer
    from tubetalk.model import Model

    lesson_files = find_recordings(options.lessons)
    dictionary = load_dictionary(options.dictionary, options.language)
    model = Model(find_model_path(options.model))
    lessons = Lessons(model, lesson_files, options.channel, options.alphabet, dictionary)
    server = LiveServer(TakeAnalyzer(model, lessons))
    asyncio.run(_serve_until_interrupted(server, options))


async def _serve_until_interrupted(server: "LiveServer", options: LiveOptions) -> None:
    async with server.listen(options.port) as url:
        print(f"Open {url}\nPress Ctrl+C to stop.", flush=True)
        if options.browser:  # a browser that runs in the terminal would block the server
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        await asyncio.Event().wait()
