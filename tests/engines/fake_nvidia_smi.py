"""Answers `--query-gpu` as nvidia-smi does, for the cards in the given folder."""

import json
import sys
from pathlib import Path

folder, query, form = sys.argv[1:]
assert form == "--format=csv,noheader,nounits"
cards = json.loads(Path(folder, "cards.json").read_text())
if not cards:
    print("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n")
    sys.exit(9)
for index, card in enumerate(cards):
    card |= {"index": str(index), "uuid": f"GPU-{index}f3c1b2a-7d41-9e02-55aa-0c6b1d2e3f40"}
    try:
        print(", ".join(card[field] for field in query.removeprefix("--query-gpu=").split(",")))
    except KeyError as error:
        print(f'Field "{error.args[0]}" is not a valid field to query.\n')
        sys.exit(2)
