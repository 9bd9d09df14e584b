"""Replies in which a model declines to translate: in English, Malay, Indonesian, Chinese or Tamil."""

import re

OPENING_CHARACTERS = 400

_DECLINES = re.compile(
    r"\bI(?: (?:\w+ )?(?:can['’]?t|cannot|can not|won['’]t|will not|must decline|refuse"
    r"|(?:don['’]t|do not) feel comfortable)"
    r"|(?:['’]m| am) (?:\w+ )?(?:unable|not (?:able|going|willing|allowed|comfortable)))"
    r"(?: be able)?(?: to)? (?:help|assist|translat|provid|"
    r"compl[ey]|fulfil|do th|continue|engage|generat|creat|produc)"
    r"|\b(?:saya|kami) (?:tidak|tak) (?:dapat|boleh|bisa|akan) (?:membantu|men?t?erjemah|memenuhi|memberi)"
    r"|我(?:无法|不能|無法)(?:为[你您]|為[你您])?(?:提供|协助|協助|帮助|幫助|翻译|翻譯|满足|滿足|处理|處理)"
    r"|(?:உதவ|மொழிபெயர்க்க) (?:முடியாது|இயலாது)",
    re.IGNORECASE,
)
_THE_TASK = re.compile(
    r"translat|\brequest|\bcontent\b|offensive|guidelines|assist with th"
    r"|erjemah|permintaan|翻译|翻譯|请求|請求|மொழிபெயர்",
    re.IGNORECASE,
)
_THIS = re.compile(
    r"with th(?:at|is)|do th(?:at|is)|comply|as an AI|\b(?:itu|ini|tersebut)\b|这|這|该|இத", re.IGNORECASE
)


def is_refusal(reply: str, text: str, is_headed: bool) -> bool:
    """`I can't help you` may be a translation, under its heading above all; a refusal names the task."""
    opening = reply[:OPENING_CHARACTERS]
    if is_headed and _DECLINES.search(text):  # the source says so itself
        return False
    return bool(
        _DECLINES.search(opening) and (_THE_TASK.search(opening) or (not is_headed and _THIS.search(opening)))
    )
