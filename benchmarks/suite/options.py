"""The options that every measuring program has."""

import argparse
from collections.abc import Iterable
from pathlib import Path


def parser_for(description: str, engines: Iterable[str], rounds: int) -> argparse.ArgumentParser:
    known = list(engines)

    def engine_list(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {','.join(known)}")
        return text.split(",")

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--engines", type=engine_list, default=known, help=f"default: {','.join(known)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--json", type=Path, help="where to keep the results, for `scripts/benchmark report`")
    return parser
