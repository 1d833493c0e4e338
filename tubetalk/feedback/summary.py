"""A session's feedback, by phone."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tubetalk.feedback.records import Comparison, PhoneFeedback

SCORE_DECIMALS = 3


@dataclass(frozen=True)
class PhoneSummary:
    """All tokens of one phone.

    Attributes:
        heard, advice: the most frequent pair among the flagged tokens, or "".
        words: in which the phone was flagged.
    """

    ipa: str
    count: int
    flagged_count: int
    mean_score: float
    heard: str
    advice: str
    words: tuple[str, ...]

    def __str__(self) -> str:
        heard = f", mostly as /{self.heard}/" if self.heard else ""
        advice = f": {self.advice}" if self.advice else ""
        return f"/{self.ipa}/ flagged in {self.flagged_count} of {self.count}{heard}{advice}"


def summarize_session(comparisons: Iterable[Comparison]) -> list[PhoneSummary]:
    """Summarize the attempts whose status is "ok". See `summarize_phones`."""
    return summarize_phones(
        phone for each in comparisons if each.status == "ok" for phone in each.phones
    )


def summarize_phones(phones: Iterable[PhoneFeedback]) -> list[PhoneSummary]:
    """Return one row for each IPA symbol, the most often flagged first."""
    tokens_by_symbol = defaultdict(list)
    for phone in phones:
        tokens_by_symbol[phone.ipa].append(phone)
    rows = []
    for ipa, tokens in tokens_by_symbol.items():
        flagged = [token for token in tokens if token.is_flagged]
        heard, advice = statistics.mode([(x.heard, x.advice) for x in flagged] or [("", "")])
        mean_score = round(statistics.fmean(token.score for token in tokens), SCORE_DECIMALS)
        words = tuple(dict.fromkeys(token.word for token in flagged if token.word))
        rows.append(PhoneSummary(ipa, len(tokens), len(flagged), mean_score, heard, advice, words))
    return sorted(rows, key=lambda row: (-row.flagged_count, -row.mean_score))
