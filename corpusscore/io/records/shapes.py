"""The shapes of records: the turns of a chat, and the answer within a reply."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.text.display import SURROGATE

# What a record is: a prompt and a reply as two texts, as one text, or in one or two lists of turns.
TEXT, TRANSCRIPT, CHAT = "text", "transcript", "chat"
# Why a record gives no pair.
MANY_TURNS, NO_EXCHANGE, NO_SENTENCE, NEGATIVE = "many_turns", "no_exchange", "no_sentence", "negative"
# The labels under which a reader hands on an exchange's further parts.
SYSTEM, PROBLEM = "system", "problem"

# The columns that go before a prompt.
INSTRUCTIONS = (SYSTEM, "instruction")
# The columns in which KTO's records say whether a reply is one to learn.
VERDICTS = ("label", "kto_tag")

# Any other role is known by its place: the first to speak is the user, and whoever answers the assistant.
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), "tool"),
}
_SPEAKERS = ("user", "assistant")
_ROLE_KEYS, _TEXT_KEYS = (
    ("role", "from", "speaker", "author"),
    ("content", "value", "parts", "text", "message"),
)
_THINKING = "think|thought|reason"
_THOUGHT = re.compile(
    rf".*(?:(?:[<\[◁]/|<\|end_of_)[\w:]{{0,9}}(?:{_THINKING})\w{{0,9}}\|?[>\]▷]|<\|channel\|>final<\|message\|>)\s*",
    re.DOTALL | re.IGNORECASE,
)
_END_OF_ANSWER = re.compile(r"</(translat\w*+|answer|final\w*+)>\s*+\Z", re.IGNORECASE)
_OBJECT = re.compile(r'\s*+(?:```\w*\s*+)?(\{\s*+".*\})[\s`]*+', re.DOTALL)
_ANSWER_KEY = re.compile(r"(final_?)?(translat(ion|ed)|target|answer|output|result)_?(text)?", re.IGNORECASE)


class Exchange(NamedTuple):
    """A record's prompt and reply, with the system prompt or the instruction that goes before them.

    A reader gives all the prompts of a chat as one, joined by `EXCHANGE_BREAK`, and its replies likewise.
    """

    system: str
    prompt: str
    reply: str
    problem: str | None = None


def holds_turns(values: Iterable[Any]) -> bool:
    """Whether most of a column's first values are lists of turns."""
    found = [_turns(value) for value in values if value]
    return 2 * sum(bool(turns and any(role for role, _ in turns)) for turns in found) > len(found)


def exchange_in(prompt: Any, reply: Any = None) -> Exchange:
    """The exchange in a list of turns, or in a prompt and a reply of which either may be one."""
    match prompt, reply:  # the usual record, which needs none of the rest
        case [
            *before,
            {"role": "user", "content": str(asked)},
            {"role": "assistant", "content": str(said)},
        ], None:
            match before:
                case []:
                    return Exchange("", asked, said)
                case [{"role": "system", "content": str(system)}]:
                    return Exchange(system, asked, said)
    return _exchange_among(prompt, reply)


def within_turns(value: Any) -> dict[str, Any]:
    """The keys of a chat's turns and of their parts, each with its first value."""
    turns = _decoded(value, "[")
    found = [turn for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else []
    stated: dict[str, Any] = {}
    for side, turn in zip(
        cycle(("source", "target")), [turn for turn in found if _first(turn, _ROLE_KEYS) != "system"]
    ):
        parts = own if isinstance(own := _first(turn, _TEXT_KEYS), list) else []
        for key, inner in (
            item for each in (turn, *parts) if isinstance(each, dict) for item in each.items()
        ):
            if inner:  # a turn's own language is that of its side
                stated.setdefault(f"{side}_{key}" if key.startswith("lang") else key, inner)
    return stated


def exchanges_of(source: str, target: str) -> list[tuple[str, str]]:
    """The exchanges of a chat. Any other pair is its own only one."""
    sources, targets = source.split(EXCHANGE_BREAK), target.split(EXCHANGE_BREAK)
    return list(zip(sources, targets, strict=True)) if len(sources) == len(targets) else [(source, target)]


def history_in(cell: str) -> list[tuple[str, str]] | None:
    """The earlier prompts and replies in a `history` column, or None if it holds something else."""
    try:
        history = [(prompt, reply) for prompt, reply in json.loads(cell, strict=False)]
    except (ValueError, TypeError, RecursionError):
        return None
    is_text = all(isinstance(text, str) and not SURROGATE.search(text) for pair in history for text in pair)
    return history if is_text else None


def answer_in(reply: str) -> str:
    """A reply without the reasoning before its answer, and without tags or JSON around that."""
    if ("/" in reply or "<|" in reply) and (thought := _THOUGHT.match(reply)):
        reply = reply[thought.end() :]
    if "}" in reply and (found := _OBJECT.fullmatch(reply)):
        with suppress(ValueError, RecursionError):
            texts = {
                key: text for key, text in json.loads(found[1], strict=False).items() if isinstance(text, str)
            }
            answers = [text for key, text in texts.items() if len(texts) == 1 or _ANSWER_KEY.fullmatch(key)]
            return SURROGATE.sub("\ufffd", answers[-1]) if answers else reply
    if "</" in reply and (end := _END_OF_ANSWER.search(reply)) and (opening := f"<{end[1]}>") in reply:
        return reply[: end.start()].rpartition(opening)[2].strip()
    return reply


def negatives(meta: Mapping[str, Sequence[str | None]]) -> set[int]:
    """The rows that say that their reply is not one to learn."""
    columns = (cells for name, cells in meta.items() if name.lower() in VERDICTS)
    return {at for cells in columns for at, cell in enumerate(cells) if cell and cell.lower() == "false"}


def _exchange_among(prompt: Any, reply: Any) -> Exchange:
    turns, later = _turns(prompt), _turns(reply)
    if turns is None:
        turns = [("user", prompt)] if isinstance(prompt, str) and reply is not None else []
    if later is None:
        later = [("assistant", reply)] if isinstance(reply, str) else []
    elif len(later) == 1:
        later = [("assistant", later[0][1])]
    # A preference record may repeat its prompt before each reply.
    turns = later if any(role == "user" for role, _ in later) else turns + later
    said = [turn for turn in turns if turn[0] != "system"]
    system = "\n".join(text for role, text in turns if role == "system") if len(said) < len(turns) else ""
    prompts, replies = (EXCHANGE_BREAK.join(text for role, text in said if role == own) for own in _SPEAKERS)
    if said and [role for role, _ in said] == [*_SPEAKERS] * (len(said) // 2):
        return Exchange(system, prompts, replies)
    return Exchange(system, prompts, replies, MANY_TURNS if len(said) > 2 else NO_EXCHANGE)


def _turns(value: Any) -> list[tuple[str | None, str]] | None:
    """Each turn's role and text, or None if the value is no list. A role is None if it is missing."""
    value = _decoded(value, "[")
    if not isinstance(value, list):
        return None
    turns = [each if isinstance(each := _decoded(turn, "{"), dict) else {} for turn in value]
    roles = [str(_first(turn, _ROLE_KEYS) or "").strip().lower() for turn in turns]
    known = dict(_ROLES)
    for role in dict.fromkeys(role for role in roles if role and role not in _ROLES):
        taken = set(map(known.get, roles))
        known[role] = next((each for each in _SPEAKERS if each not in taken), "other")
    return [
        (known.get(role), _text(_first(turn, _TEXT_KEYS))) for role, turn in zip(roles, turns, strict=True)
    ]


def _first(turn: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((turn[key] for key in keys if turn.get(key) is not None), None)


def _text(content: Any) -> str:
    """A turn's text. Of a list of parts, that of the parts which are text and no reasoning."""
    if isinstance(content, list):
        texts = (_text_of_part(part) if isinstance(part, dict) else part for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return str(content) if isinstance(content, str | int | float) else ""


def _text_of_part(part: dict[str, Any]) -> Any:
    return None if part.get("thought") or re.search(_THINKING, str(part.get("type"))) else part.get("text")


def _decoded(value: Any, opening: str) -> Any:
    """The value in a string of JSON, as which tables store turns that differ in their types."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "surrogateescape")
    if isinstance(value, str) and value.startswith(opening) and ('"role"' in value or '"from"' in value):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value
