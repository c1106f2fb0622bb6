"""The stages of a bundle. To add one, write a function under @stage.

A stage runs in a process of its own. It prints Markdown for the report, sends details to standard error for the log,
and returns whether all went well.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import (
    MPI_AS_ROOT,
    SOURCE,
    BenchmarkError,
    case_name,
    held_suarez,
    launcher,
    mlp_fit,
    processor,
    run_app,
    table_head,
    table_row,
)
from selection import SELECTION

BUNDLE = SOURCE.parent
ATMOS, BENCH = BUNDLE / "bin/millrace-atmos", BUNDLE / "bin/millrace-bench"
BNN, NNP = BUNDLE / "bin/millrace-bnn", BUNDLE / "bin/millrace-nnp"
POTENTIALS = BUNDLE / "shared/data/potential"
SILICON = f"model={POTENTIALS}/models/Si_2022_NEP4_4body.txt", f"structure={SOURCE}/apps/nnp/cases/diamond.xyz"
CORES = len(os.sched_getaffinity(0))
UNAVAILABLE = 77  # the exit status of a stage that this host cannot run

# Dinosaur 1.4.0 with JAX 0.11.2 on an NVIDIA H100 80GB HBM3, in ms a step. TF32 is its default, with 10-bit products.
DINOSAUR_ON_H100 = {
    42: {"single": 0.502, "double": 0.647, "tf32": 0.437},
    85: {"single": 1.66, "double": 2.31, "tf32": 1.26},
    170: {"single": 7.01, "double": 10.5, "tf32": 4.40},
    340: {"single": 41.0, "double": 49.4, "tf32": 24.4},
}
TORCH_RESNET18_ON_H200 = 102_500  # images/s of PyTorch 2.11 at batch 256


@dataclass
class Stage:
    name: str
    run: Callable[[], bool]
    share: float  # of the time, relative to the other stages
    cuda_only: bool
    optional: bool


STAGES: dict[str, Stage] = {}


def stage(share: float, cuda_only: bool = False, optional: bool = False) -> Callable[[Callable[[], bool]], Stage]:
    def register(run: Callable[[], bool]) -> Stage:
        return STAGES.setdefault(run.__name__, Stage(run.__name__, run, share, cuda_only, optional))

    return register


def manifest() -> Any:
    return json.loads((BUNDLE / "manifest.json").read_text())


def against(ratio: float, target: float) -> str:
    return f"{ratio:.2f}" + (f" (MISSES {target})" if ratio < target else "")


@dataclass
class Check:
    name: str
    command: Sequence[object]
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self) -> "subprocess.CompletedProcess[str]":
        # Several checks share the cores, so idle threads must not spin.
        env = {**os.environ, "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", "GTEST_COLOR": "no"}
        env.update({**MPI_AS_ROOT, **self.environment})
        command = [str(word) for word in self.command]
        print(f"-------- started {self.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            return subprocess.run(
                command,
                cwd=folder,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                check=False,
            )


def run_checks(checks: Sequence[Check], at_once: int) -> bool:
    """Reports each as it ends, with its last line of output, where GoogleTest and pytest give their counts."""
    print(f"{len(checks)} checks.\n\n" + table_head("check", "result", "last line"))
    passed = 0
    pool = ThreadPoolExecutor(max(at_once, 1))
    try:
        names = {pool.submit(check.run): check.name for check in checks}
        for future in as_completed(names):
            result = future.result()
            passed += result.returncode == 0
            print(f"-------- {names[future]}: exit status {result.returncode}\n{result.stdout}", file=sys.stderr)
            last_line = result.stdout.strip().rpartition("\n")[2][:100].replace("|", "/")
            print(table_row([names[future], "FAILED" if result.returncode else "passed", last_line]))
    finally:
        pool.shutdown(cancel_futures=True)
    return 0 < passed == len(checks)


@stage(share=10)
def machine() -> bool:
    commands: list[list[str]] = [[str(ATMOS), "--version"], [*launcher(1)[:1], "--version"]]
    if manifest()["cuda"]:
        commands.append(["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"])
    print(f"```\n{processor()}")
    statuses = [subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode for command in commands]
    print("```")
    return not any(statuses)


@stage(share=90)
def atmosphere() -> bool:
    steps = {42: 2000, 85: 1000, 170: 400, 340: 150} if manifest()["cuda"] else {42: 100, 85: 20}
    print("Held-Suarez with SIL3. Dinosaur's times were recorded on an H100; its ratios hold only for that GPU.\n")
    print(table_head("case", "precision", "ms a step", "Dinosaur, ms", "speed-up", "speed-up over TF32"))
    for truncation, count in steps.items():
        recorded = DINOSAUR_ON_H100[truncation]
        for precision in ("single", "double"):
            ours = 1e3 * run_app(ATMOS, held_suarez(truncation, precision, count))["seconds_per_step"]
            ratios = [against(recorded[precision] / ours, 4), f"{recorded['tf32'] / ours:.2f}"]
            print(table_row([case_name(truncation), precision, f"{ours:.4g}", recorded[precision], *ratios]))
    return True


@stage(share=20, cuda_only=True)
def fit() -> bool:
    print("Full-batch Adam in single precision. PyTorch 2.11's times, as CUDA graphs, were recorded on an H200.\n")
    print(table_head("hidden layers", "points", "µs a step", "PyTorch, µs", "speed-up"))
    cases = [([64, 64], 1024, 75.1, 3), ([64, 64], 65536, 247, 3), ([256] * 4, 65536, 2588, 1)]
    for hidden, points, recorded, target in cases:
        ours = 1e6 * run_app(NNP, mlp_fit(hidden, points, "single", 500))["seconds_per_step"]
        print(table_row([hidden, points, f"{ours:.4g}", recorded, against(recorded / ours, target)]))
    return True


@stage(share=15)
def ensemble() -> bool:
    case = held_suarez(42, "single", 1000 if manifest()["cuda"] else 10)
    alone = run_app(ATMOS, case)["simulated_years_per_day"]
    together = run_app(ATMOS, [*case, "ensemble.members=16"])["ensemble_years_per_day"]
    print(table_head("T42 L20, years a day", "of 16 members together", "gain"))
    print(table_row([f"{alone:.0f}", f"{together:.0f}", against(together / alone, 4)]))
    return True


def require_potentials() -> None:
    if not POTENTIALS.is_dir():
        print("The bundle was made without the reference data.")
        sys.exit(UNAVAILABLE)


@stage(share=40)
def md() -> bool:
    require_potentials()
    print("Silicon at 600 K in NVE. GPUMD 5.6's rates were recorded on an H200.\n")
    print(table_head("atoms", "atom-steps/s", "GPUMD", "speed-up", "change of energy, eV/atom"))
    cases = [(10, 5000, 6.66e6, 5), (23, 1000, 2.13e7, 3), (50, 200, 2.41e7, 3)]
    conserved = True
    for cells, steps, recorded, target in cases if manifest()["cuda"] else [(10, 100, 6.66e6, 5)]:
        run = run_app(NNP, ["md", *SILICON, f"replicate={[cells] * 3}", "temperature=600", f"time.steps={steps}"])
        rate, change = run["atom_steps_per_second"], run["final_total_energy"] - run["initial_total_energy"]
        conserved &= abs(change) < 1e-4 * run["atoms"]  # Verlet's own error at 1 fs is a few times less.
        ratio = against(rate / recorded, target)
        print(table_row([run["atoms"], f"{rate:.3g}", f"{recorded:.3g}", ratio, f"{change / run['atoms']:.1e}"]))
    return conserved


@stage(share=20)
def train() -> bool:
    """The whole process, with as few iterations as reach the error that GPUMD's nep had after 98.6 s on an H200."""
    require_potentials()
    data = [f"data.{part}={POTENTIALS}/mlearn_Si_{part}.xyz.xz" for part in ("train", "test")]
    print(table_head("iterations on mlearn Si", "test force error, eV/Å", "seconds", "speed-up"))
    for steps in (4, 6, 8, 12, 20):
        run = run_app(NNP, ["train", *data, f"optimizer.steps={steps}"])
        if run["test_force_rmse"] <= 0.146:
            seconds = run["elapsed_seconds"]
            print(table_row([steps, f"{run['test_force_rmse']:.4f}", f"{seconds:.2f}", against(98.6 / seconds, 50)]))
            return True
    return False


def resnet18(
    batch: int, repeats: int, keys: Sequence[str], ranks: Optional[int] = None
) -> tuple[dict[str, Any], bytes]:
    """The summary of millrace-bnn bench, and the logits of one batch."""
    with tempfile.TemporaryDirectory() as folder:
        logits = Path(folder, "logits.f32")
        arguments = ["bench", f"batch={batch}", *keys]
        run_app(BNN, [*arguments, "repeats=4", f"output.logits={logits}"], ranks=ranks)
        return run_app(BNN, [*arguments, f"repeats={repeats}"], ranks=ranks), logits.read_bytes()


@stage(share=35)
def bnn() -> bool:
    """The fastest kernels give the portable ones' logits for a whole batch, and the stored ones where they exist."""
    batch, repeats = (256, 200) if manifest()["cuda"] else (16, 20)
    stored = BUNDLE / "shared/data/binary-networks/synthetic_resnet18_logits.f32"
    print(f"ResNet-18 at batch {batch}. Compiled fp16 PyTorch's {TORCH_RESNET18_ON_H200} images/s were recorded on an")
    print("H200 with the images on the device, so they stand beside the rate of compute alone.\n")
    print(table_head("kernels", "images/s", "compute alone", "speed-up", "logits"))
    answers, exact = [], True
    for kernel, count in (("portable", repeats // 10), ("auto", repeats)):
        summary, logits = resnet18(batch, count, [f"kernel={kernel}"])
        answers.append(logits)
        agrees = logits == answers[0] and (not stored.is_file() or logits.startswith(stored.read_bytes()))
        exact &= agrees
        alone = summary["images"] / summary["compute_seconds"]
        ratio = against(alone / TORCH_RESNET18_ON_H200, 3) if manifest()["cuda"] and kernel == "auto" else ""
        rates = [f"{summary['images_per_second']:.0f}", f"{alone:.0f}", ratio]
        print(table_row([summary["kernel"], *rates, "equal" if agrees else "DIFFER"]))
    return exact


@stage(share=35)
def bnn_gpus() -> bool:
    """An ensemble gives the same scores on one GPU, on a rank for each GPU, and on a thread for each."""
    cuda = manifest()["cuda"]
    gpus = subprocess.check_output(["nvidia-smi", "--list-gpus"], text=True).count("\n") if cuda else 2
    members = max(gpus, 2)
    ways: dict[str, tuple[Optional[int], int]] = {"one device": (None, 1), f"{members} ranks": (members, 1)}
    if gpus > 1:
        ways[f"{gpus} threads"] = (None, gpus)
    print(f"{members} different ResNet-18s, by their mean.\n")
    print(table_head("spread over", "images/s", "compute, s", "communication, s", "scores"))
    answers = []
    for way, (ranks, devices) in ways.items():
        keys = [f"members={members}", "distinct=true", "ensemble.rule=mean", f"devices={devices}"]
        summary, scores = resnet18(256 if cuda else 8, 50 if cuda else 4, keys, ranks)
        answers.append(scores)
        figures = [f"{summary[key]:.4g}" for key in ("images_per_second", "compute_seconds", "communication_seconds")]
        print(table_row([way, *figures, "equal" if scores == answers[0] else "DIFFER"]))
    return len(set(answers)) == 1


@stage(share=25)
def pipeline() -> bool:
    runs = [run_app(BENCH, ["pipeline"]) for _ in range(3)]
    serial, overlapped = (statistics.median(run[f"{way}_seconds"] for run in runs) for way in ("serial", "overlapped"))
    print(table_head("one stream, ms", "overlapped, ms", "speed-up"))
    print(table_row([f"{1e3 * serial:.4g}", f"{1e3 * overlapped:.4g}", against(serial / overlapped, 2.3)]))
    return True


@stage(share=50)
def allreduce() -> bool:
    ranks = max(2, min(16, CORES))
    # The cores may be hardware threads, which Open MPI does not count as slots.
    crowded = {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    sizes: dict[int, dict[str, float]] = {}
    for row in run_app(BENCH, ["allreduce"], ranks=ranks, env=crowded)["rows"]:
        sizes.setdefault(row["bytes"], {})[row["algorithm"]] = row["seconds"]
    algorithms = list(dict.fromkeys(name for times in sizes.values() for name in times))
    print(f"{ranks} ranks; microseconds.\n\n" + table_head("bytes", *algorithms, "mpi / auto"))
    for size, times in sizes.items():
        cells = [f"{1e6 * times[name]:.2f}" if name in times else "" for name in algorithms]
        print(table_row([size, *cells, against(times["mpi"] / times["auto"], 1.5)]))
    return bool(sizes)


@stage(share=35)
def two_ranks() -> bool:
    """Two ranks that share the GPU give one rank's answer, to 1e-9 of each field's size after a day."""
    import netCDF4  # only this stage needs it

    case = ["run", "initial.state=baroclinic_wave", "grid.truncation=42", "grid.levels=20", "precision=double"]
    case += ["time.dt=1200", "time.steps=72", "output.every_steps=72", "output.precision=double"]
    env = {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    print(table_head("mesh", "ms a step", "largest relative difference from one rank"))
    answers, agree = [], True
    with tempfile.TemporaryDirectory() as folder:
        for rows, columns in ((1, 1), (2, 1), (1, 2)):
            file = Path(folder, f"{rows}x{columns}.nc")
            keys = [f"parallel.mesh=[{rows},{columns}]", f"output.file={file}"]
            summary = run_app(ATMOS, [*case, *keys], ranks=rows * columns, env=env)
            with netCDF4.Dataset(file) as data:
                data.set_auto_mask(False)
                answers.append({name: values[-1] for name, values in data.variables.items() if values.ndim > 2})
            differences = [abs(answers[-1][name] - one).max() / abs(one).max() for name, one in answers[0].items()]
            agree &= all(difference <= 1e-9 for difference in differences)
            print(
                table_row(
                    [f"{rows} x {columns}", f"{1e3 * summary['seconds_per_step']:.4g}", f"{max(differences):.1e}"]
                )
            )
    return agree


@stage(share=100)
def unit_tests() -> bool:
    checks = [
        Check(test["name"], [*launcher(test["ranks"]), BUNDLE / "tests/bin" / test["file"]], test["environment"])
        for test in manifest()["tests"]
    ]
    return run_checks(checks, CORES // 4)


def pytest_check(file: Path, *options: str) -> Check:
    return Check(
        file.name, [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-q", "-rs", file, *options]
    )


@stage(share=200)
def end_to_end() -> bool:
    folder = SOURCE / "tests/end_to_end"
    checks = [pytest_check(folder / f"test_{name}.py", "-k", " or ".join(tests)) for name, tests in SELECTION.items()]
    return run_checks(checks, CORES // 4)


@stage(share=3000, optional=True)
def all_end_to_end() -> bool:
    files = sorted((SOURCE / "tests/end_to_end").glob("test_*.py"))
    return run_checks([pytest_check(file) for file in files], CORES // 4)


@stage(share=100, cuda_only=True)
def sanitizer() -> bool:
    # Some tests provoke an error of the CUDA API on purpose.
    tool = ["compute-sanitizer", "--error-exitcode=9", "--report-api-errors=no"]
    short_run = [ATMOS, *held_suarez(42, "single", 3)]
    if not shutil.which(tool[0]) or "Device not supported" in Check("probe", [*tool, *short_run]).run().stdout:
        print("compute-sanitizer is missing, or does not support this device.")
        sys.exit(UNAVAILABLE)
    checks = [
        Check(f"{kind}: atmosphere", [*tool, f"--tool={kind}", *short_run])
        for kind in ("memcheck", "racecheck", "synccheck")
    ]
    checks += [
        Check(f"{kind}: ResNet-18", [*tool, f"--tool={kind}", BNN, "bench", "batch=3", "members=2", "repeats=2"])
        for kind in ("memcheck", "racecheck")
    ]
    dynamics = [NNP, "md", *SILICON, "replicate=[3,3,3]", "ensemble=npt", "temperature=600", "time.steps=4"]
    if POTENTIALS.is_dir():
        checks += [Check(f"{kind}: md", [*tool, f"--tool={kind}", *dynamics]) for kind in ("memcheck", "racecheck")]
    checks.append(Check("racecheck: fit", [*tool, "--tool=racecheck", NNP, *mlp_fit([64, 64], 300, "single", 2)]))
    files = sorted({test["file"] for test in manifest()["tests"] if test["kernels"]})
    checks += [Check(f"memcheck: {file}", [*tool, BUNDLE / "tests/bin" / file]) for file in files]
    return run_checks(checks, CORES // 4)


@stage(share=300, optional=True)
def dinosaur() -> bool:
    """Live, from a bundle made with --dinosaur. It takes minutes to compile the larger grids, so they are left out."""
    script = SOURCE / "tests/peers/compare_with_dinosaur.py"
    device = ["--cuda"] if manifest()["cuda"] else []
    command = [sys.executable, "-B", str(script), f"--bin={BUNDLE / 'bin'}", f"--python={sys.executable}", *device]
    return subprocess.run(command, check=False).returncode == 0


if __name__ == "__main__":
    try:
        sys.exit(0 if STAGES[sys.argv[1]].run() else 1)
    except (BenchmarkError, OSError) as error:
        print(f"\n```\n{error}\n```")
        sys.exit(1)
