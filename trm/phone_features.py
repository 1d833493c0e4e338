"""The articulatory features and IPA symbols of English phones, as the IPA chart gives them.

Each feature maps a phone, in lower-case ARPAbet, to a value. It omits the phones that it does not
distinguish.
"""

PAUSE = "pau"


def index_by_member(**members_by_value: str) -> dict[str, str]:
    """Return the keyword of each of the space-separated members."""
    return {each: value for value, members in members_by_value.items() for each in members.split()}


MANNER = index_by_member(
    vowel="iy ih e eh ae aa ao ah ax o uh uw er ey ay oy aw ow",
    pause=PAUSE,
    stop="p b t d k g",
    affricate="ch jh",
    fricative="f v th dh s z sh zh hh",
    nasal="m n ng",
    approximant="r l w y",
)
# /ɹ/, /l/ and /w/ have values of their own, because their tongue shapes are distinct.
PLACE = index_by_member(
    bilabial="p b m",
    labiodental="f v",
    dental="th dh",
    alveolar="t d n s z",
    lateral="l",
    rhotic="r er",
    postalveolar="sh zh ch jh",
    palatal="y",
    velar="k g ng",
    labiovelar="w",
    glottal="hh",
)
VOICING = index_by_member(voiceless="p t k ch f th s sh", voiced="b d g jh v dh z zh")
HEIGHT = index_by_member(high="iy ih uh uw y w", mid="ey eh ah er ow oy", low="ae aa ao ay aw")
BACKNESS = index_by_member(
    front="iy ih ey eh ae y", central="ah er ay aw", back="aa ao ow oy uh uw w"
)
_IPA_SYMBOLS = dict(
    iy="i", ih="ɪ", eh="ɛ", ae="æ", aa="ɑ", ao="ɔ", ah="ʌ", ax="ə", uh="ʊ", uw="u", er="ɝ", ey="eɪ",
    ay="aɪ", oy="ɔɪ", aw="aʊ", ow="oʊ", r="ɹ", y="j", hh="h", ng="ŋ", g="ɡ", ch="tʃ", jh="dʒ",
    th="θ", dh="ð", sh="ʃ", zh="ʒ",
)  # fmt: skip


def get_ipa_symbol(phone: str) -> str:
    """Return the General American IPA symbol of `phone`."""
    return _IPA_SYMBOLS.get(phone, phone)
