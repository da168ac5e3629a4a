#!/usr/bin/env bash
# Uses the command and the environment variables of release 0.1.0. The expected numbers are PyTorch's.
set -euxo pipefail
unjit() { "$PYTHON" -m unjit "$@"; }
python() { "$PYTHON" -c "import json, numpy as np"$'\n'"$1"; }
status() { "$@" >&2 && echo 0 || echo $?; }

mkdir folder
python 'for name in ("rows", "folder/a"): np.save(name, np.array([[1, 2, 3]], "float32"))
np.save("long", np.array([[1, 2, 3, 1, 2, 3, 1]], "float32"))'

unjit convert stream.pt --loader native --input rows=count,3:float32 -o new.unjit
unjit run new.unjit --device cpu --threads 1 --timeout 60 --max-memory 100 -i rows=rows.npy -i gain=1.0 -o first.npy
UNJIT_PASSES=off UNJIT_ISA=scalar unjit run stream.unjit --input folder --format npy --output results
unjit run stream.pt --input long.npy --chunk 3 --last-chunk drop -o joined.npy
unjit run stream.pt --method summary -o summary.npz
unjit inspect stream.pt --graph >graph.txt
UNJIT_LOADER=native unjit inspect stream.pt --json >about.json
unjit check stream.pt --input rows.npy --tolerance 1e-6
unjit bench new.unjit --input random:1,3 --seconds 0.01 --profile --plan
unjit completions bash >unjit.bash

python 'assert np.load("first.npy").tolist() == np.load("results/a.npy").tolist() == [6, 11]
assert np.load("joined.npy").tolist() == [6, 11, 19, 29]
assert list(np.load("summary.npz")) == ["output.0", "output.1"]
assert set(["class", "extra_files", "graph", "loader", "methods", "modules", "operators", "state", "tensor_bytes", "tensors"]) <= set(json.load(open("about.json")))'

[ "$(status unjit run stream.pt --input rows.npy --input gain=-1.0)" = 1 ]
[ "$(UNJIT_LOADER=tch UNJIT_LOADER_PATH=missing status unjit inspect stream.pt)" = 1 ]
[ "$(status unjit run)" = 2 ]
