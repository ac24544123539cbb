"""Writes tiny stand-in corpora, laid out in files and folders as the real releases are."""

from pathlib import Path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def ptb(root, rename=str):
    """Write a Penn Treebank in which each sentence's second word names its section, as `s22`."""
    for section in range(25):
        tree = (
            f"\n( (S \n    (NP-SBJ (DT the) (NN s{section}) )\n    (VP (VBZ ends) )\n    (. .) ))\n"
        )
        put(root / rename(f"parsed/mrg/wsj/{section:02}/wsj_{section:02}01.mrg"), tree * 2)
    put(root / rename("parsed/prd/wsj/02/wsj_0201.prd"), "( (S (NP untagged)))")
    put(root / rename("parsed/mrg/brown/cf/cf01.mrg"), "( (S (NN brown)))")
    return root


MIKOLOV = {
    "train": [
        "aer banknote",
        *["the <unk> rose N points", "mr. <unk> sold N 1\\/2-year notes"] * 3,
    ],
    "valid": ["the <unk> sold N notes", "aer rose"],
    "test": ["mr. <unk> rose", "<unk>", "the banknote sold N <unk> points"],
}


def mikolov(root):
    """Write a `simple-examples` folder. As in the real one, some words occur only once."""
    for split, lines in MIKOLOV.items():
        put(root / f"data/ptb.{split}.txt", "".join(f" {line} \n" for line in lines))
        spelt = (" ".join(line.replace(" ", "_")) for line in lines)
        put(root / f"data/ptb.char.{split}.txt", "".join(f" {line} \n" for line in spelt))
    return root


_THINGS = "map", "moth", "nest", "barn", "key"


def english(root):
    put(root / "chilit/alice.txt", "A Title\nAn Author\n\nThe owl sings. It was late.\n")
    for part, bird in [("oanc", "owl"), ("slate", "wren")]:
        things = (f"{size} {thing}" for size in ("a", "one", "the", "no") for thing in _THINGS)
        put(root / part / "a.txt", "".join(f"The {bird} finds {x}, and sings.\n\n" for x in things))
    return root


CTB_IDS = [1, 270, 271, 300, 301, 325, 400, 440, 815, 816, 885, 886, 1001, 1137, 1148, 1151]


def _chinese(number):
    return f"( (IP (NP-SBJ (NN 文{number}))\n      (VP (VV 镕))\n      (PU 。)) )\n"


def ctb_5(root):
    for number in CTB_IDS:
        text = (
            "<DOC>\n<DOCID>X (1)</DOCID>\n<HEADER>\n<DATE>1996-01-01</DATE>\n</HEADER>\n<BODY>\n"
            f"<P>\n<S ID={number}>\n{_chinese(number)}</S>\n</P>\n（完）\n</BODY>\n</DOC>\n"
        )
        stray = b"\xff\xff" if number == CTB_IDS[-1] else b""
        put(root / f"data/bracketed/chtb_{number:03}.fid", text.encode("gb18030") + stray)
        put(root / f"data/raw/chtb_{number:03}.fid", "<S>raw</S>")
    return root


def ctb_9(root):
    for number in CTB_IDS:
        put(root / f"data/bracketed/chtb_{number:04}.nw", f"<S ID=1>\n{_chinese(number)}</S>\n")
    put(root / "data/bracketed/chtb_4000.bc", "<TURN>\n( (IP (PU <) (NN 文4000) (PU >)))\n<TURN>\n")
    put(root / "data/bracketed/chtb_5000.df", f"<su id=p1su1>\n{_chinese(5000)}<su id=p1su2>\n")
    put(root / "data/bracketed/chtb_6000.sc", f'<segment id="1" start="0">\n{_chinese(6000)}')
    return root


def one_billion(root: Path):
    for shard in (1, 2):
        lines = [f"( t{shard}x{n} ) trains ." for n in range(20)]
        name = f"training-monolingual.tokenized.shuffled/news.en-{shard:05}-of-00100"
        put(root / name, "\n".join(lines) + "\n")
    held_out = "".join(f"h{n} trains .\n" for n in range(10))
    for name in ("news.en.heldout-00000-of-00050", "news.en-00000-of-00100"):
        put(root / "heldout-monolingual.tokenized.shuffled" / name, held_out)
    return root


def gum(root):
    splits = ("train", "dev", "test")
    put(root / "splits.md", "".join(f"## {split}\n\n  * GUM_{split}\n" for split in splits))
    for split in splits:
        tree = f"(ROOT (S (UH so) (, ,) (NN {split}) (VB ends) (. .)))\n"
        put(root / f"const/GUM_{split}.ptb", tree * 2)
    return root


def craft(root):
    for number, split in enumerate(["train", "dev", "test"], 1):
        put(root / f"articles/ids/craft-ids-{split}.txt", f"{number}\n")
        tree = f"( (S (NP (NN {split})) (VP (VBZ binds)) (. .)) )\n"
        put(root / f"structural-annotation/treebank/penn/{number}.tree", tree * 3)
    return root
