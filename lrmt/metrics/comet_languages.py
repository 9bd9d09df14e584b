"""The languages that COMET-22's encoder, XLM-R, was trained on (Conneau et al., 2020)."""

# ISO 639-3, with both the macrolanguage and the standard variety where both are in use.
_CODES = """
afr amh ara arb asm aze azj bel ben bos bre bul cat ces cym dan deu ell eng epo est ekk eus fas pes fin fra
fry gla gle glg guj hau heb hin hrv hun hye ind isl ita jav jpn kan kat kaz khm kir kor kur kmr lao lat lav
lvs lit mal mar mkd mlg plt mon khk msa zsm zlm mya nep npi nld nor nob ori ory orm gaz pan pol por pus pbt
ron rus san sin slk slv snd som spa sqi als srp sun swa swh swe tam tel tgl fil tha tur uig ukr urd uzb uzn
vie xho yid ydd zho cmn zho_Hant ben_Latn hin_Latn tam_Latn tel_Latn urd_Latn
"""
ENCODER_LANGUAGES = frozenset(_CODES.split())


def outside_encoder(*codes: str) -> list[str]:
    """Those of the languages for which a COMET score is not to be trusted."""
    return [code for code in dict.fromkeys(codes) if code not in ENCODER_LANGUAGES]
