"""Converts words to and from treebank spellings, such as -LRB- for an opening parenthesis."""

_BRACES = {"-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}


def escape(word: str) -> str:
    """Spell parentheses as -LRB- and -RRB-, so that the word can stand in a bracketed tree."""
    return word.replace("(", "-LRB-").replace(")", "-RRB-")


def unescape(word: str) -> str:
    """Turn -LRB- and -RRB- back into parentheses."""
    return word.replace("-LRB-", "(").replace("-RRB-", ")")


def plain(word: str, braces: bool = True) -> str:
    """Return a word as ordinary text spells it, undoing a treebank's escapes.

    If `braces` is false, the escapes of braces and square brackets are kept, for a vocabulary that
    has them as words.
    """
    if braces and "B-" in word:
        for spelling, character in _BRACES.items():
            word = word.replace(spelling, character)
    return unescape(escape(word)).replace("\\/", "/")
