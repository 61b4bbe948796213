"""The label of the line "Answer: …" that a trial is asked to end with, in the forms that models give it."""

import re

# Models translate the label along with the rest of their reply.
_TRANSLATIONS = (
    "respuesta|resposta|réponse|risposta|răspuns|antwort|antwoord|svar|vastaus|odpowiedź|odpověď|válasz"
    "|ответ|відповідь|απάντηση|cevap|yanıt|jawaban|jawapan|đáp án|trả lời|คำตอบ|उत्तर|উত্তর"
    "|الإجابة|الجواب|پاسخ|תשובה|答案|回答|解答|答え|答|정답|답변|답"
)
_ADJECTIVE_BEFORE = (
    "(?:final|short|correct|kurze|endgültige|краткий|окончательный|최종|짧은) "
    "|最终|最終的?な?|最后|简短|簡短|简要|正确|正確|标准|参考|短い"
)
_ADJECTIVE_AFTER = " (?:finale?|corta|curta|courte|breve)"
_ANY_LABEL = rf"(?i:(?:the )?(?:{_ADJECTIVE_BEFORE})?(?:answer|{_TRANSLATIONS})(?:{_ADJECTIVE_AFTER})?)"
# Only these are labels in mid-sentence too. "Here is the answer: no" would lose its subject.
_SURE_LABEL = (
    r"(?:(?:Final |Short |Correct )[Aa]nswer|Answer|(?:FINAL |SHORT )?ANSWER"
    r"|(?:最终|最終|简短|簡短|正确|正確)?(?<![的の])(?<!的..)答案)"
)
_LINE_START = r"^[#>\- \t]{0,8}"
_SENTENCE_START = r"(?:(?<=[。！？，；：])|(?<=[.!?:。] ))"
_COLON = r"[ \u00a0\u202f]?[:：]"
_EMPHASIS = r"(?:\*{1,3}|_{1,3}|`)"
_MID_SENTENCE = rf"(?<![A-Za-z_\"'“‘「的の])(?={_EMPHASIS}?{_SURE_LABEL})"
# Emphasis may close before the colon, after it, or after the answer.
_EMPHASISED = (
    rf"(?P<emphasis>{_EMPHASIS}){_ANY_LABEL}(?:(?P=emphasis){_COLON}|{_COLON}(?P=emphasis)"
    rf"|{_COLON} ?(?P<answer>.{{1,400}}?)(?P=emphasis)(?![A-Za-z0-9*])(?P<gap>[ \t]*))"
)
_PLAIN = rf"(?:(?<!\S){_EMPHASIS})?{_ANY_LABEL}{_COLON}"  # or with emphasis that never closes
_WITH_A_COLON = rf"(?:{_LINE_START}|{_SENTENCE_START}|{_MID_SENTENCE})(?:{_EMPHASISED}|{_PLAIN})[ \t]*"
_AS_A_HEADING = rf"^(?:#{{1,6}} (?:\*\*)?|\*\*){_SURE_LABEL}(?:\*\*)?[ \t]*\n+(?=.)"
_IN_BRACKETS = rf"【{_ANY_LABEL}】(?:{_COLON})?[ \t]*"
_CODE_BLOCK = r"(?P<code>^```(?s:.*?)(?:^```|\Z))"  # matched only so that it is passed over

_MARKER = re.compile(f"{_CODE_BLOCK}|{_AS_A_HEADING}|{_IN_BRACKETS}|{_WITH_A_COLON}", re.MULTILINE)
_ALONE_IN_A_CODE_BLOCK = re.compile(rf"^```(?:text)?\n({_SURE_LABEL}{_COLON}.*)\n```$", re.MULTILINE)
_PLACEHOLDER = re.compile(r"</?short answer>")  # copied from the request


def removed_from(text: str) -> str:
    """The text without its labels. What follows each one stays, and so does any code."""
    text = _ALONE_IN_A_CODE_BLOCK.sub(r"\1", text)
    text = _MARKER.sub(r"\g<code>\g<answer>\g<gap>", text)
    return _PLACEHOLDER.sub("", text)


def after_last(text: str) -> str:
    """What follows the last label, or "" if there is none."""
    found = [marker for marker in _MARKER.finditer(text) if not marker["code"]]
    if not found:
        return ""
    return found[-1]["answer"] or text[found[-1].end() :]
