#!/usr/bin/env python3
"""Fetches sentence-transformers/all-MiniLM-L6-v2 (90 MB, Apache-2.0) into minilm/, and makes minilm/text.npz for
minilm.xir from the words of xjit's manual.

    pip install numpy huggingface_hub
    python minilm_fetch.py [BATCH [LENGTH]]
"""
import re
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

batch = int(sys.argv[1]) if len(sys.argv) > 1 else 8
length = int(sys.argv[2]) if len(sys.argv) > 2 else 32
for name in "model.safetensors", "vocab.txt":
    hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name, local_dir="minilm")

vocabulary = {piece: i for i, piece in enumerate(Path("minilm/vocab.txt").read_text("utf-8").split("\n"))}


def pieces(word: str, mark: str = "") -> list[int]:
    """WordPiece: the longest known start of the word, and so on."""
    for end in range(len(word), 0, -1):
        if mark + word[:end] in vocabulary:
            return [vocabulary[mark + word[:end]], *pieces(word[end:], "##")]
    return [vocabulary["[UNK]"]] if word else []


pages = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))
texts = [text for page in pages for text in page.read_text("utf-8").split("\n\n") if text[:1].isalpha()]
ids = np.zeros((batch, length), np.int32)
for row in range(batch):
    words = re.findall(r"[^\W_]+|\S", texts[row % len(texts)].lower())
    tokens = [token for word in words for token in pieces(word)][: length - 2]
    ids[row, : len(tokens) + 2] = [vocabulary["[CLS]"], *tokens, vocabulary["[SEP]"]]
np.savez("minilm/text.npz", ids=ids, mask=np.int32(ids > 0))
