"""The stages that time an app. Each checks the values of the runs that it times."""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Optional

from stage import CORES, SIMULATED, Verdict, app, give_up, manifest, shared, silicon, sized, stage, timed

# isort: split
from measure import SOURCE, case_name, held_suarez, mlp_fit, run_app, table_head, table_row

# Dinosaur 1.4.0 with JAX 0.11.2 on an NVIDIA H100 80GB HBM3, in ms a step. TF32 is its default, with 10-bit products.
DINOSAUR_ON_H100 = {
    42: {"single": 0.502, "double": 0.647, "tf32": 0.437},
    85: {"single": 1.66, "double": 2.31, "tf32": 1.26},
    170: {"single": 7.01, "double": 10.5, "tf32": 4.40},
    340: {"single": 41.0, "double": 49.4, "tf32": 24.4},
}
TORCH_RESNET18_ON_H200 = 102_500  # images/s of PyTorch 2.11 at batch 256
# The cores may be hardware threads, which Open MPI does not count as slots.
CROWDED = {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}


def gpu_count() -> int:
    if SIMULATED:
        return int(os.environ.get("CUDASIM_DEVICES", "1"))
    return subprocess.check_output(["nvidia-smi", "--list-gpus"], text=True).count("\n") if manifest()["cuda"] else 2


def run_atmosphere(keys: Sequence[str], ranks: Optional[int] = None) -> tuple[dict[str, Any], Any]:
    """The summary, and the surface pressure at the end in Pa. The files are written after the timed steps."""
    import netCDF4  # only a bundle's host is sure to have it

    steps = next(key for key in keys if key.startswith("time.steps=")).partition("=")[2]
    with tempfile.TemporaryDirectory() as folder:
        output = [f"output.file={folder}/end.nc", f"output.every_steps={steps}", "output.variables=surface_pressure"]
        summary = run_app(app("atmos"), [*keys, *output, "output.precision=double"], ranks, CROWDED if ranks else {})
        with netCDF4.Dataset(f"{folder}/end.nc") as data:
            data.set_auto_mask(False)
            return summary, data["surface_pressure"][-1]


@stage(share=50, first=True)
def atmosphere(verdict: Verdict) -> None:
    steps = sized({42: 400, 85: 400, 170: 200, 340: 100}, {42: 2})
    print("Held-Suarez with SIL3. Dinosaur's times were recorded on an H100; its ratios hold only for that GPU. The")
    print("difference is that of the surface pressure from a run in double precision on cuBLAS and cuFFT.\n")
    print(table_head("case", "precision", "ms a step", "Dinosaur, ms", "speed-up", "over TF32", "difference, Pa"))
    for truncation, count in steps.items():
        recorded = DINOSAUR_ON_H100[truncation]
        _, expected = run_atmosphere([*held_suarez(truncation, "double", count), "transform.method=staged"])
        # The tests' tolerances against Dinosaur.
        for precision, tolerance in (("single", 0.8), ("double", 1e-4)):
            summary, pressure = run_atmosphere(held_suarez(truncation, precision, count))
            ours = 1e3 * summary["seconds_per_step"]
            ratios = [verdict.against(recorded[precision] / ours, 4), timed(recorded["tf32"] / ours, ".2f")]
            difference = verdict.within(abs(pressure - expected).max(), tolerance)
            print(table_row([case_name(truncation), precision, timed(ours), recorded[precision], *ratios, difference]))


@stage(share=25, first=True)
def md(verdict: Verdict) -> None:
    print("Silicon at 600 K in NVE. GPUMD 5.6's rates were recorded on an H200.\n")
    print(table_head("atoms", "atom-steps/s", "GPUMD", "speed-up", "change of energy, eV/atom"))
    cases = sized([(10, 5000, 6.66e6, 5), (23, 1000, 2.13e7, 3), (50, 200, 2.41e7, 3)], [(3, 10, 6.66e6, 5)])
    for cells, steps, recorded, target in cases:
        keys = [f"replicate={[cells] * 3}", "temperature=600", f"time.steps={steps}"]
        run = run_app(app("nnp"), ["md", *silicon(), *keys])
        rate, change = run["atom_steps_per_second"], run["final_total_energy"] - run["initial_total_energy"]
        kept = verdict.within(change / run["atoms"], 1e-4)  # Verlet's own error at 1 fs is a few times less.
        print(table_row([run["atoms"], timed(rate, ".3g"), recorded, verdict.against(rate / recorded, target), kept]))


@stage(share=12, first=True)
def train(verdict: Verdict) -> None:
    """The whole process, with as few iterations as reach the error that GPUMD's nep had after 98.6 s on an H200."""
    parts = sized({"train": "train", "test": "test"}, {"train": "test", "test": "test"})
    data = [f"data.{key}={shared(f'data/potential/mlearn_Si_{part}.xyz.xz')}" for key, part in parts.items()]
    goal = sized(0.146, 0.6)
    print(table_head("iterations on mlearn Si", "test force error, eV/Å", "seconds", "speed-up"))
    for steps in sized([4, 6, 8, 12, 20], [2]):
        run = run_app(app("nnp"), ["train", *data, f"optimizer.steps={steps}"])
        if run["test_force_rmse"] <= goal:
            break
    error, seconds = run["test_force_rmse"], run["elapsed_seconds"]
    reached = verdict.check(error <= goal, f"{error:.4f}")
    print(table_row([steps, reached, timed(seconds, ".2f"), verdict.against(98.6 / seconds, 50)]))


@stage(share=18, first=True, cuda_only=True)
def fit(verdict: Verdict) -> None:
    print("Full-batch Adam in single precision. PyTorch 2.11's times, as CUDA graphs, were recorded on an H200. The")
    print("difference is that of the error after five steps, relative to double precision on cuBLAS.\n")
    print(table_head("hidden layers", "points", "µs a step", "PyTorch, µs", "speed-up", "difference", "error / std"))
    cases = [([64, 64], 1024, 75.1, 3), ([64, 64], 65536, 247, 3), ([256] * 4, 65536, 2588, 1)]
    for hidden, points, recorded, target in sized(cases, cases[:1]):
        tuned = run_app(app("nnp"), mlp_fit(hidden, points, "single", 5))["train_rmse"]
        plain = run_app(app("nnp"), [*mlp_fit(hidden, points, "double", 5), "model.kernels=gemm"])["train_rmse"]
        run = run_app(app("nnp"), mlp_fit(hidden, points, "single", sized(500, 60)))
        ours, share = 1e6 * run["seconds_per_step"], run["train_rmse"] / run["target_std"]
        # Adam's first steps are the signs of the gradients, which rounding decides where those vanish. The best
        # straight line leaves 0.8 of the standard deviation.
        values = [verdict.within(tuned / plain - 1, 1e-3), verdict.check(share < 0.75, f"{share:.3f}")]
        print(table_row([hidden, points, timed(ours), recorded, verdict.against(recorded / ours, target), *values]))


def resnet18(
    batch: int, repeats: int, keys: Sequence[str], ranks: Optional[int] = None
) -> tuple[dict[str, Any], bytes]:
    """The summary of millrace-bnn bench, and the logits of one batch."""
    with tempfile.TemporaryDirectory() as folder:
        logits = Path(folder, "logits.f32")
        arguments = ["bench", f"batch={batch}", *keys]
        summary = run_app(app("bnn"), [*arguments, f"repeats={min(repeats, 4)}", f"output.logits={logits}"], ranks)
        if repeats > 4:  # Fetching the logits would count.
            summary = run_app(app("bnn"), [*arguments, f"repeats={repeats}"], ranks)
        return summary, logits.read_bytes()


@stage(share=15, first=True)
def bnn(verdict: Verdict) -> None:
    """The logits begin with the stored ones, and are those of the first kernels for the whole batch."""
    batch, repeats = sized((256, 200), (1, 1))
    stored = shared("data/binary-networks/synthetic_resnet18_logits.f32").read_bytes()
    print(f"ResNet-18 at batch {batch}. Compiled fp16 PyTorch's {TORCH_RESNET18_ON_H200} images/s were recorded on an")
    print("H200 with the images on the device, so they stand beside the rate of compute alone.\n")
    print(table_head("kernels", "images/s", "compute alone", "speed-up", "logits"))
    answers = []
    for kernel, count in sized({"auto": repeats, "byte_tensor_cores": repeats, "portable": 4}, {"auto": 1}).items():
        summary, logits = resnet18(batch, count, [f"kernel={kernel}"])
        answers.append(logits)
        exact = verdict.check(logits == answers[0] and logits[: len(stored)] == stored[: 4000 * batch])
        alone = summary["images"] / summary["compute_seconds"]
        ratio = verdict.against(alone / TORCH_RESNET18_ON_H200, 3) if kernel == "auto" else ""
        print(
            table_row(
                [summary["kernel"], timed(summary["images_per_second"], ".0f"), timed(alone, ".0f"), ratio, exact]
            )
        )


@stage(share=15)
def ensemble(verdict: Verdict) -> None:
    """Member 0 is the plain run, and the others have seeds of their own."""
    members = sized(16, 2)
    case = held_suarez(sized(42, 21), "single", sized(1000, 3))
    alone, expected = run_atmosphere(case)
    together, pressures = run_atmosphere([*case, f"ensemble.members={members}"])
    right = verdict.check(
        (pressures[0] == expected).all() and len({member.tobytes() for member in pressures}) == members
    )
    rates = alone["simulated_years_per_day"], together["ensemble_years_per_day"]
    print(table_head("Held-Suarez, years a day", f"of {members} members together", "gain", "members"))
    print(table_row([*(timed(rate, ".0f") for rate in rates), verdict.against(rates[1] / rates[0], 4), right]))


@stage(share=15)
def pipeline(verdict: Verdict) -> None:
    """The app compares words of every chunk with the host's."""
    keys = sized([], ["chunk_bytes=65536", "chunks=4", "rounds=2", "repeats=1"])
    runs = [run_app(app("bench"), ["pipeline", *keys]) for _ in range(3)]
    serial, overlapped = (statistics.median(run[f"{way}_seconds"] for run in runs) for way in ("serial", "overlapped"))
    right = verdict.check(all(run["verified_chunks"] == 2 * sized(24, 4) and run["rounds"] > 0 for run in runs))
    print(table_head("one stream, ms", "overlapped, ms", "speed-up", "results"))
    print(table_row([timed(1e3 * serial), timed(1e3 * overlapped), verdict.against(serial / overlapped, 2.3), right]))


def print_all_reduces(verdict: Verdict, ranks: int, keys: Sequence[str], ratio: tuple[str, str, float]) -> None:
    """The app compares every sum with the exact one."""
    sizes: dict[int, dict[str, Any]] = {}
    for row in run_app(app("bench"), ["allreduce", *keys], ranks, CROWDED)["rows"]:
        sizes.setdefault(row["bytes"], {})[row["algorithm"]] = row
    algorithms = list(next(iter(sizes.values())))
    slower, faster, target = ratio
    print(f"{ranks} ranks; microseconds.\n\n" + table_head("bytes", *algorithms, f"{slower} / {faster}", "sums"))
    for size, rows in sizes.items():
        cells = [timed(1e6 * rows[name]["seconds"], ".2f") for name in algorithms]
        gain = rows[slower]["seconds"] / rows[faster]["seconds"]
        right = verdict.check(all(row["verified_sums"] >= size // 4 for row in rows.values()))
        print(table_row([size, *cells, verdict.against(gain, target) if target else timed(gain, ".2f"), right]))
    print()


@stage(share=60)
def allreduce(verdict: Verdict) -> None:
    sizes = sized([], ["sizes=[8,131072]", "repeats=1"])
    print_all_reduces(verdict, max(2, min(16, CORES)), [*sizes, "device_routes=false"], ("mpi", "auto", 1.5))
    if SIMULATED or manifest()["cuda"]:
        print_all_reduces(
            verdict, max(2, gpu_count()), ["repeats=21", *sizes], ("device_mpi", "device_hierarchical", 0)
        )


@stage(share=20)
def two_ranks(verdict: Verdict) -> None:
    """Two ranks give one rank's surface pressure, to 1e-9 of it after a day."""
    case = ["run", "initial.state=baroclinic_wave", f"grid.truncation={sized(42, 21)}", f"grid.levels={sized(20, 4)}"]
    case += ["precision=double", "time.dt=1200", f"time.steps={sized(72, 4)}"]
    _, expected = run_atmosphere(case)
    print(table_head("mesh", "ms a step", "largest difference from one rank, Pa"))
    for mesh in ([2, 1], [1, 2]):
        summary, pressure = run_atmosphere([*case, f"parallel.mesh={mesh}"], ranks=2)
        difference = verdict.within(abs(pressure - expected).max(), 1e-4)
        print(table_row([mesh, timed(1e3 * summary["seconds_per_step"]), difference]))


@stage(share=25)
def bnn_gpus(verdict: Verdict) -> None:
    """An ensemble gives the same scores on one GPU, on a rank for each GPU, and on a thread for each."""
    gpus = gpu_count()
    members = max(gpus, 2)
    ways: dict[str, tuple[Optional[int], int]] = {"one device": (None, 1), f"{members} ranks": (members, 1)}
    if gpus > 1:
        ways[f"{gpus} threads"] = (None, gpus)
    print(f"{members} different ResNet-18s, by their mean.\n")
    print(table_head("spread over", "images/s", "compute, s", "communication, s", "scores"))
    answers = []
    for way, (ranks, devices) in ways.items():
        keys = [f"members={members}", "distinct=true", "ensemble.rule=mean", f"devices={devices}"]
        summary, scores = resnet18(sized(256, 1), sized(50, 1), keys, ranks)
        answers.append(scores)
        figures = [timed(summary[key]) for key in ("images_per_second", "compute_seconds", "communication_seconds")]
        print(table_row([way, *figures, verdict.check(scores == answers[0] and any(scores))]))


@stage(share=130)
def study(verdict: Verdict) -> None:
    """The sweeps and rooflines of docs/study.md. Its tables and pictures go to the folder study of the results."""
    shared("data/potential")
    with tempfile.TemporaryDirectory() as unseen:
        folder = Path(unseen if SIMULATED else os.environ["MILLRACE_RESULTS"], "study")
        script = [sys.executable, "-B", str(SOURCE / "tests/benchmarks/study.py"), "--parts", "morse", "nep", "draw"]
        script += [f"--bin={app('nnp').parent}", f"--results={folder}", f"--pictures={folder}", "--repeats=1"]
        done = subprocess.run([*script, *sized([], ["--small"])], stdout=subprocess.PIPE, text=True, check=True)
        print(table_head("part", "largest error / std", "roofline"))
        for table in sorted(folder.glob("morse_*.csv")):
            with table.open(newline="") as file:
                rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
            # After its few steps a network is no worse than at a random start.
            worst = max(float(row["train_rmse"]) / float(row["target_std"]) for row in rows)
            print(table_row([table.stem, verdict.check(worst < 2, f"{worst:.3f}"), ""]))
        goals = {"morse_adam": sized(0.5, 2), "morse_lm": sized(1e-3, 1), "nep_lm": sized(0.146 / 0.88, 1)}
        for name, goal in goals.items():
            run = json.loads((folder / f"{name}.json").read_text())
            error = run["train_force_rmse"] / 0.88 if name == "nep_lm" else run["train_rmse"] / run["target_std"]
            drawn = (folder / f"{name}_roofline.png").is_file()
            print(table_row([name, verdict.check(error < goal, f"{error:.2g}"), verdict.check(drawn, "drawn")]))
    if not SIMULATED:
        print("\n" + done.stdout[done.stdout.index("| hidden layers") :])


@stage(share=300, optional=True)
def dinosaur(verdict: Verdict) -> None:
    """Live, from a bundle made with --dinosaur. It takes minutes to compile the larger grids, so they are left out."""
    if SIMULATED:
        give_up("JAX does not run under the simulator.")
    script = SOURCE / "tests/peers/compare_with_dinosaur.py"
    device = ["--cuda"] if manifest()["cuda"] else []
    command = [sys.executable, "-B", str(script), f"--bin={app('atmos').parent}", f"--python={sys.executable}", *device]
    verdict.check(subprocess.run(command, check=False).returncode == 0)
