"""Edits .pt files, to make those that today's torch does not write."""

import io
import textwrap
import zipfile

import torch
from harness import saved


def records_of(file: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def zipped(records: dict[str, bytes | str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in records.items():
            archive.writestr(f"model/{name}", data)
    return buffer.getvalue()


def with_code(body: str, version: int, attribute: tuple[str, bytes] | None = None, storages=None) -> bytes:
    """A module whose `forward(x: Tensor)` has this saved code. `attribute` is the type and pickle of `self.held`."""
    declaration, state = (f"  held : {attribute[0]}\n", b"X\4\0\0\0held" + attribute[1]) if attribute else ("", b"")
    code = f"class M(Module):\n{declaration}  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n"
    return zipped(
        {
            "version": f"{version}\n",
            "code/__torch__.py": code + textwrap.indent(body, "    ") + "\n",
            "data.pkl": b"\x80\2c__torch__\nM\n)\x81}(" + state + b"ub.",
            "constants.pkl": b"\x80\2).",
            **(storages or {}),
        }
    )


def pickled(values: tuple) -> tuple[bytes, dict[str, bytes]]:
    """libtorch's pickle of a tuple, and the storages that it names."""
    holder = torch.nn.Module()
    holder.values = values
    records = records_of(saved(holder))
    after_name = records["data.pkl"].split(b"values", 1)[1][2:]
    storages = {name: data for name, data in records.items() if name.startswith("data/")}
    return after_name[: after_name.rindex(b"ub")], storages
