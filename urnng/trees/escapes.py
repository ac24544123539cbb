"""How treebanks spell the characters that brackets reserve."""

_BRACES = {"-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}


def escape(word: str) -> str:
    return word.replace("(", "-LRB-").replace(")", "-RRB-")


def unescape(word: str) -> str:
    """Undo `escape`."""
    return word.replace("-LRB-", "(").replace("-RRB-", ")")


def plain(word: str, braces: bool = True) -> str:
    """The word as running text has it, from any treebank spelling.

    Without `braces`, the escapes of braces and square brackets stay, as the first release had it.
    """
    if braces and "B-" in word:
        for spelling, character in _BRACES.items():
            word = word.replace(spelling, character)
    return unescape(escape(word)).replace("\\/", "/")
