"""Writes the figures in the README and in docs/performance.md, and the chart, from benchmarks' JSON files."""

import argparse
import re
from pathlib import Path

from suite.chart import chart
from suite.results import Results
from suite.tables import case_tables, machine, startup_table, summary_table

ROOT = Path(__file__).resolve().parents[1]
KEPT = ROOT / "benchmarks/results.json"


def pages(results: Results) -> dict[Path, str]:
    """Each file that shows figures, with the text that it should have."""
    peers = ", ".join(f"{peer} {version}" for peer, version in results.versions.items())
    figures = {
        "summary": f"On {machine(results)}:\n\n{summary_table(results)}",
        "machine": f"These were taken on {machine(results)}.\nThe peers are {peers}.",
        "cases": case_tables(results),
        "startup": startup_table(results.startups) if results.startups else "It was not measured on this machine.",
    }

    def filled(page: Path) -> str:
        marked = r"(?s)(<!-- figures: (\w+) -->\n).*?(<!-- end of figures -->)"
        return re.sub(marked, lambda found: f"{found[1]}{figures[found[2]]}\n{found[3]}", page.read_text())

    marked_pages = [ROOT / "README.md", ROOT / "docs/performance.md"]
    return {page: filled(page) for page in marked_pages} | {ROOT / "docs/speed.svg": chart(results)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "they become benchmarks/results.json, which is the default; a later file's cases replace an earlier one's"
    parser.add_argument("files", nargs="*", type=Path, default=[KEPT], help=about)
    parser.add_argument("--cpu", help="the CPU's name, where a virtual machine gives too vague a one")
    options = parser.parse_args()
    try:
        parts = [Results.read(file) for file in options.files]
        results = Results(options.cpu or parts[0].cpu, parts[0].instruction_set, {})
        for part in parts:
            part.cpu = options.cpu or part.cpu
            results.update(part)
        pages(results)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    # The pages are made from the numbers as they are kept, which are rounded.
    results.write(KEPT)
    for page, text in pages(Results.read(KEPT)).items():
        page.write_text(text)


if __name__ == "__main__":
    main()
