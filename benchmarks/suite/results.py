"""Measurements, and the JSON file that holds them."""

import json
import os
import re
import statistics
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path

#: Each peer's name, and the engines of which its best counts.
PEERS = {"torch": ["torch", "torch-opt"], "ONNX Runtime": ["onnxruntime"], "OpenVINO": ["openvino"]}
#: A ratio nearer to 1 than this is no difference, however well the rounds agree.
LEAST_DIFFERENCE = 1.1


@dataclass
class Timing:
    case: str
    threads: int
    precision: str
    #: Each engine's time in each round. An engine that was tried and failed has no rounds.
    milliseconds: dict[str, list[float]]

    def rounds(self, peer: str) -> list[float]:
        """The times of the peer's fastest engine, or none if it has not run."""
        tried = [self.milliseconds.get(engine) for engine in PEERS[peer]]
        return min(filter(None, tried), key=statistics.median, default=[])

    def was_tried(self, peer: str) -> bool:
        return any(engine in self.milliseconds for engine in PEERS[peer])

    def is_comparison(self) -> bool:
        return bool(self.milliseconds.get("unjit")) and any(map(self.rounds, PEERS))

    @cached_property
    def fastest_peer(self) -> str:
        return min(filter(self.rounds, PEERS), key=self.ratio)

    def ratio(self, peer: str | None = None) -> float:
        """How many times as fast unjit is as a peer, by default the fastest."""
        return statistics.median(self.rounds(peer or self.fastest_peer)) / statistics.median(self.milliseconds["unjit"])

    def ratio_range(self) -> tuple[float, float]:
        """The least and the greatest ratio within one round."""
        pairs = zip(self.rounds(self.fastest_peer), self.milliseconds["unjit"], strict=True)
        ratios = [theirs / ours for theirs, ours in pairs]
        return min(ratios), max(ratios)

    def verdict(self) -> str:
        least, greatest = self.ratio_range()
        if least > 1 and self.ratio() >= LEAST_DIFFERENCE:
            return "faster"
        return "slower" if greatest < 1 and self.ratio() <= 1 / LEAST_DIFFERENCE else "level"


@dataclass
class Startup:
    case: str
    engine: str
    #: For each of several processes, the time to its first result and its peak memory.
    seconds: list[float]
    megabytes: list[float]


@dataclass
class Results:
    """What was measured on one machine."""

    cpu: str
    instruction_set: str
    versions: dict[str, str]
    timings: list[Timing] = field(default_factory=list)
    startups: list[Startup] = field(default_factory=list)

    @staticmethod
    def of_this_machine() -> "Results":
        """With no measurements yet."""
        cpuinfo = Path("/proc/cpuinfo").read_text()
        name = re.search(r"model name\s*: (.*)", cpuinfo)
        flags = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
        widest = next((title for flag, title in flags.items() if flag in cpuinfo.split()), "no SIMD")
        capped = {"avx2": "AVX2", "scalar": "no SIMD"}.get(os.environ.get("UNJIT_ISA", ""))
        installed = {package.name: package.version for package in metadata.distributions()}
        versions = {peer: installed[engines[0]] for peer, engines in PEERS.items() if engines[0] in installed}
        return Results(name[1] if name else os.uname().machine, capped or widest, versions)

    @staticmethod
    def read(path: Path) -> "Results":
        results = Results(**(fields := json.loads(path.read_text())))
        results.timings = [Timing(**timing) for timing in fields["timings"]]
        results.startups = [Startup(**startup) for startup in fields["startups"]]
        return results

    def write(self, path: Path) -> None:
        """With 4 digits to a number, and one line to a measurement, so that a change is easy to read."""
        rounded = json.loads(json.dumps(asdict(self)), parse_float=lambda text: float(f"{float(text):.4g}"))
        path.write_text(
            re.sub(r'(\{"case"|"timings"|"startups")', r"\n\1", json.dumps(rounded)).replace(" \n", "\n") + "\n"
        )

    def update(self, later: "Results") -> None:
        """Adds later measurements, which replace those of the same things."""
        if (self.cpu, self.instruction_set) != (later.cpu, later.instruction_set):
            raise ValueError(
                f"results from {self.cpu} with {self.instruction_set} cannot join "
                f"those from {later.cpu} with {later.instruction_set}"
            )
        self.versions |= later.versions
        timings = {(each.case, each.threads, each.precision): each for each in self.timings + later.timings}
        self.timings = [timings[key] for key in sorted(timings)]
        self.startups = list({(each.case, each.engine): each for each in self.startups + later.startups}.values())
