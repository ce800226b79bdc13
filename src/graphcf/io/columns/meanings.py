"""What the words of event types and of yes/no columns say about a user's taste."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum

from graphcf.io.columns.roles import plain, spellings, words
from graphcf.io.tables import Table, literal

YES = ("true", "t", "yes", "y")
NO = ("false", "f", "no", "n")


class Meaning(IntEnum):
    LIKED = 0
    NOT_LIKED = 1
    """Shown or offered, and not taken. It says nothing either way."""
    RETURNED = 2
    AVOIDED = 3


# These patterns see a type's words joined by single spaces, without the fillers.
_FILLERS = "a an the this it is was has to from for as of on me my user item product track song "
_FILLERS += "video movie post article content event page detail details add added button rate mark"
_AVOIDED = re.compile(
    r"""(?x) \b(dis|un|not?|non|don\ ?t|do\ not|did\ not|never)\ ?
        (lik|lov|fav|follow|subscri|sav|star|bookmark|wish|heart|recommend|interest|want|relevant)
    | remov(e(?!r)|al) | delet | refund | thumbs?\ ?down | down\ ?vot | voted?\ ?down | dismiss
    | swiped?\ ?left | left\ ?swipe | (see|show)\ ?less | (don\ ?t|do\ not|never)\ ?show
    | \b(hid(e|den)|hated?|reject(ed)?|blacklist(ed)?|negative)\b | \bhide
    | ^(hid|no|not|false|down|bad|neg|nope|pass|avoid(ed)?|skip(s|ped)?|block(ed)?)$
    | ^(ban(ned)?|muted?|report(ed)?|spam|del\ ?cart|un\ ?cart|irrelevant)$"""
)
_RETURNED = re.compile(r"^(order |purchase )?(return(s|ed)?|cancell?(ed|ation)?)( order)?$")
_NOT_LIKED = re.compile(
    r"impression|\b(shown|exposure|exposed?|displayed|served|ignored?)\b|^(imp|impr|show|display)$"
    r"|\b(no|not|non|un) ?(click|purchas|watch|view|play)|\b(view list|list view(ed)?)\b"
)
_PURCHASE = re.compile(
    r"""(?x) ^(?!.*\b(begin|start|initiate|view|click|intent|fail|attempt|list))
    .*(purchas|\b(buys?|bought|transactions?|orders?|ordered|sales?|sold|bookings?|booked|paid)\b
      | checkout\ complete | complete\w*\ checkout)"""
)
_LIKED = re.compile(
    r"(page|detail|addto|thumbs? ?)?(pv|view|click|cart|purchase|buy|bought|like|love|fav(ou?rite)?"
    r"|wishlist|bookmark|play|watch|listen|share|rating|transaction|checkout|up|upvote|positive"
    r"|recommend|neutral)(s|d|ed)?"
)

# The names of yes/no columns, by what they ask.
_ASKED = "(?:is|has|was|did|would|user)?"
_QUESTIONS = {
    "action": r"(click|purchas|watch|view|play|listen|visit|install|download|shar"
    r"|convert|interact|engag|accept|appl[iy]|sav|bookmark|follow|favou?rit|fav|(add(ed)?to)?cart)"
    r"(e|e?s|ed)?|(order|book|open)ed|buy|bought|read|seen|conversion|interaction|response|target",
    "like": r"(like|love|upvote)[sd]?",
    "opinion": r"recommend(s|ed|ation)?(ind|flag)?|dorecommend|thumbs?(up)?|voted?(up)?|feedback"
    r"|positive|interested|enjoyed|satisfied|sentiment|preference",
    "dislike": r"(dislike|unlike|hate|downvote|remove)[sd]?|thumbs?down|hid(e|den)|notinterested"
    r"|avoided|refund(ed)?|skip(ped)?",
    "return": r"return(ed)?|cancell?ed",
}


def meaning(event_type: str) -> Meaning:
    text = _core(event_type)
    if _AVOIDED.search(text) or re.fullmatch(r"-\d+(\.0)?|👎.?", event_type):
        return Meaning.AVOIDED
    if _RETURNED.search(text):
        return Meaning.RETURNED
    return Meaning.NOT_LIKED if _NOT_LIKED.search(text) else Meaning.LIKED


def is_purchase(event_type: str) -> bool:
    return meaning(event_type) == Meaning.LIKED and bool(_PURCHASE.search(_core(event_type)))


def is_named(event_type: str, names: Sequence[str]) -> bool:
    """`remove-from-cart` names `RemoveFromCart`, but `1` does not name `-1`."""
    is_word = any(map(str.isalpha, event_type))
    return event_type in names or (is_word and plain(event_type) in map(plain, names))


def is_event_type(value: str) -> bool:
    """Whether a value is a usual type of event, which tells its column whatever that is named."""
    text = _core(value)
    if text in (*NO, "bad", "show", "display") or len(text.split()) > 3:
        return False
    return any(usual.fullmatch(text) for usual in (_LIKED, _NOT_LIKED)) or (
        _AVOIDED.match(text) is not None
    )


def is_plainly_no_liking(value: str) -> bool:
    """Such as `refunded` or `cancelled` in a column of order states."""
    said = meaning(value)
    return said == Meaning.RETURNED or (said != Meaning.LIKED and is_event_type(value))


def question(name: str) -> str | None:
    """What a yes/no column of this name asks, if it is about the user's taste."""
    for kind, pattern in _QUESTIONS.items():
        if any(re.fullmatch(f"{_ASKED}(?:{pattern})(?:flag)?", each) for each in spellings(name)):
            return kind
    return None


def is_amount(name: str) -> bool:
    """Whether a column holds money, in which a negative number is a return and no opinion."""
    return (
        re.search("amount|amt|price|revenue|total|sales|spen[dt]|cost|paid|value", name.lower())
        is not None
    )


def is_answer(value: str) -> bool:
    return value.lower() in (*YES, *NO) or re.fullmatch(r"(\+?1|0|-1)([.,]0+)?", value) is not None


def answers_sql(table: Table, columns: Sequence[int]) -> str:
    """SQL for each row's Meaning, by its answers in these yes/no columns."""
    asked: dict[str, list[str]] = {kind: [] for kind in _QUESTIONS}
    for column in columns:
        kind, answer = question(table.name(column)) or "action", _answer_sql(column)
        # Sheets and outer joins leave a no blank.
        is_ticked = kind == "action" and _has_only_yeses(table.values(column))
        asked[kind].append(f"coalesce({answer}, 0)" if is_ticked else answer)
    # Beside a click or a dislike button, not pressing "like" is no opinion.
    asked["action" if asked["action"] or asked["dislike"] else "opinion"] += asked["like"]
    against = [f"{answer} <= 0" for answer in asked["opinion"]]
    against += [f"{answer} < 0" for answer in asked["action"]]
    against += [f"{answer} > 0" for answer in asked["dislike"]]
    cases = [(test, Meaning.AVOIDED) for test in against]
    cases += [(f"{answer} > 0", Meaning.RETURNED) for answer in asked["return"]]
    if asked["action"]:
        best = f"greatest({', '.join(asked['action'] + asked['opinion'])})"
        cases.append((f"{best} = 0", Meaning.NOT_LIKED))
    return f"(CASE {' '.join(f'WHEN {test} THEN {then:d}' for test, then in cases)} END)::TINYINT"


def _has_only_yeses(values: Iterable[str]) -> bool:
    answers = {value.lower() for value in values if is_answer(value)}
    return bool(answers) and not any(each in NO or each[0] in "0-" for each in answers)


def _answer_sql(column: int) -> str:
    yes, no = (", ".join(map(literal, texts)) for texts in (YES, NO))
    text = f"lower(trim(c{column}::VARCHAR))"
    spelled = f"CASE WHEN {text} IN ({yes}) THEN 1 WHEN {text} IN ({no}) THEN 0 END"
    number = f"TRY_CAST(replace(c{column}::VARCHAR, ',', '.') AS FLOAT)"
    return f"nullif(coalesce({number}, {spelled}), 'NaN'::FLOAT)"


def _core(event_type: str) -> str:
    return " ".join(word for word in words(event_type) if word not in _FILLERS.split())
