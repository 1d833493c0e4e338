"""The TextGrids that tubetalk writes: their tiers, and whether they are still up to date."""

from pathlib import Path
from typing import Literal

from learner.alignment.forced_alignment import ALIGNER_VERSION, Alignment
from learner.alignment.layouts import read_transcript
from learner.alignment.user_dictionary import UserDictionary
from learner.labels.formats import TEXTGRID_SUFFIX, find_phones, find_sidecar_file
from learner.labels.intervals import Interval, group_by_speaker, remove_overlaps
from learner.labels.provenance import (
    Provenance,
    compute_digest,
    compute_file_digest,
    read_provenance,
)
from learner.labels.tiers import GUESSED_TIER, join_tier_name

TextGridStatus = Literal["absent", "user", "stale", "current"]


def compute_provenance(
    recording: Path, dictionary: UserDictionary | None = None, settings: object = None
) -> Provenance:
    """Return the digests of the present inputs of `recording`.

    `settings` is JSON-serializable, and holds whatever else decides the result, such as a channel.
    """
    transcript = read_transcript(recording)
    return Provenance(
        audio=compute_file_digest(recording),
        transcript=compute_digest(transcript.utterances) if transcript else "",
        dictionary=dictionary.digest if dictionary else "",
        settings=compute_digest([ALIGNER_VERSION, settings]),
    )


def get_textgrid_status(path: Path, expected: Provenance) -> TextGridStatus:
    """Return whether the TextGrid at `path` needs writing: only if it is "absent" or "stale".

    It is the user's unless tubetalk wrote it and it is unchanged. It also becomes the user's when
    its transcript is removed, since it then holds the only copy of the words.
    """
    if not (path.exists() or path.is_symlink()):
        return "absent"
    provenance = read_provenance(path)
    if provenance is None or (provenance.transcript and not expected.transcript):
        return "user"
    return "current" if provenance == expected else "stale"


def has_stale_textgrid(recording: Path, dictionary: UserDictionary | None = None) -> bool:
    """Return whether a reader should ignore the TextGrid that tubetalk wrote beside `recording`.

    Unlike `get_textgrid_status`, this accepts any settings, and any dictionary if none is given.
    """
    path = find_sidecar_file(recording, TEXTGRID_SUFFIX)
    if path is None or (provenance := read_provenance(path)) is None:
        return False
    expected = compute_provenance(recording, dictionary)._replace(settings=provenance.settings)
    if dictionary is None:
        expected = expected._replace(dictionary=provenance.dictionary)
    return get_textgrid_status(path, expected) == "stale"


def find_current_phones(
    recording: Path, duration_seconds: float | None = None
) -> list[Interval] | None:
    """Return the result of `find_phones`, ignoring a stale TextGrid that tubetalk wrote."""
    return find_phones(recording, duration_seconds, use_generated=not has_stale_textgrid(recording))


def build_tiers(alignment: Alignment) -> dict[str, list[Interval]]:
    """Return tiers of words, phones and guessed words, for each speaker that is named."""
    guessed = [word for word in alignment.words if word.label in alignment.guessed_words]
    kinds = {"words": alignment.words, "phones": alignment.phones, GUESSED_TIER: guessed}
    groups = {kind: group_by_speaker(intervals) for kind, intervals in kinds.items()}
    return {
        join_tier_name(speaker, kind): remove_overlaps(groups[kind].get(speaker, []))
        for speaker in groups["phones"]
        for kind in kinds
        if kind != GUESSED_TIER or speaker in groups[kind]
    }
