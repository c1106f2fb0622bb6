"""What only the simulator can bring about: other orders of work, a search for races, other GPUs, a lost peer."""

import re
import tempfile
from pathlib import Path

import pytest
from bnn_runs import infer
from cuda_runs import SILICON_MODEL, needs_simulator, silicon_data, sized, summary_of
from md_runs import CRYSTAL, DIAMOND
from test_atmosphere_ranks import PRIMITIVE
from test_atmosphere_reference import DOUBLE, compare
from test_cuda_networks import EXPORTS, resnet
from test_nnp_predict import compare_with_nep_cpu
from test_nnp_train import SHAPE

pytestmark = needs_simulator

# With few multiprocessors, kernels loop as they do on large problems.
HARSH = [{"CUDASIM_SEED": str(seed), "CUDASIM_MULTIPROCESSORS": "2"} for seed in sized([1], [1, 2, 3])]
HARSH[0]["CUDASIM_RACES"] = "1"


@pytest.fixture(params=HARSH, ids=lambda options: f"seed {options['CUDASIM_SEED']}")
def harsh(request, monkeypatch):
    """Calling it makes the later runs take another order, the first of them also looking for races."""
    return lambda: [monkeypatch.setenv(name, value) for name, value in request.param.items()]


def test_the_atmosphere_in_any_order(apps, shared, harsh):
    harsh()
    compare(apps, shared, "held_suarez_t21l8", ["precision=double"], DOUBLE, last_step=1, ranks=2)


def test_predict_in_any_order(apps, shared, harsh):
    harsh()
    compare_with_nep_cpu(apps, shared, "Si_2022_NEP4_4body", "single")


def test_md_train_and_fit_give_the_same_bits_in_any_order(apps, shared, harsh):
    dynamics = ["md", f"model={shared / SILICON_MODEL}", f"structure={DIAMOND}", "replicate=[4,2,2]", "ensemble=npt"]
    cases = [
        ("final_total_energy", [*dynamics, "temperature=3000", "neighbors.skin=0.1", "time.steps=5"], 2),
        ("test_force_rmse", ["train", *silicon_data(apps, shared), *SHAPE, "optimizer.steps=1"], None),
        (
            "test_rmse",
            ["fit", "data.train=morse", "model.hidden=[64,64]", "optimizer.batch=300", "optimizer.steps=3"],
            None,
        ),
    ]

    def results():
        return [summary_of(apps, "nnp", *keys, "overwrite=true", ranks=ranks)[name] for name, keys, ranks in cases]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDASIM_MULTIPROCESSORS", "2")
        usual = results()
    harsh()
    assert results() == usual


@pytest.mark.parametrize("kernel", ["tensor_cores", "byte_tensor_cores"])
def test_binary_networks_give_the_same_bits_in_any_order(apps, harsh, kernel):
    models = [str(EXPORTS / f"{name}.onnx") for name in ("brevitas", "dynamo")]
    keys = [f"models={models}", f"images={EXPORTS}/images.npy", "image.layout=channels_last", "batch=2"]
    usual = infer(apps, *keys, "kernel=portable").scores.tobytes()
    harsh()
    assert infer(apps, *keys, f"kernel={kernel}", "devices=2", simulator=["--devices", 2]).scores.tobytes() == usual


@pytest.mark.parametrize(
    ("capability", "kernel"), [("9.0", "tensor_cores"), ("10.0", "byte_tensor_cores"), ("12.0", "byte_tensor_cores")]
)
def test_blackwell_multiplies_bytes(apps, shared, capability, kernel):
    summary = resnet(apps, shared, 1, simulator=["--capability", capability, "--counts", "counts.tsv"])
    assert summary["kernel"] == kernel
    # A kernel's template arguments are its Product, of which 0 is the stem's bytes, and its Terms.
    launched = re.findall(r"convolve_on_tensor_cores<.*\)([12]), .*\)(\d)>", (apps.folder / "counts.tsv").read_text())
    assert {terms for _, terms in launched} == {"0" if kernel == "tensor_cores" else "1"}


def test_a_gpu_that_the_build_has_no_code_for_gets_the_remedy(apps):
    stderr = apps.run("bench", "pipeline", simulator=["--capability", "7.0"], status=1).stderr
    assert re.search("no code for .* compute capability 7.0; .*MILLRACE_GPU_ARCH.*CUDA 12.3 to 12.9", stderr)


@pytest.mark.parametrize(
    ("app", "keys", "messages"),
    [
        ("atmos", ["run", *PRIMITIVE, "time.steps=100", "parallel.mesh=[2,1]"], 20),
        ("nnp", ["md", *CRYSTAL, "time.steps=100"], 20),
        ("nnp", ["fit", "data.train=morse", "optimizer.kind=adam", "optimizer.steps=100"], 0),
    ],
)
def test_a_lost_nccl_peer_ends_the_job_with_status_1(apps, app, keys, messages):
    with tempfile.TemporaryDirectory() as folder:  # for the messages that nobody collects
        lost = ["--devices", 2, "--lose-peer", 1, "--lose-after", messages]
        result = apps.run(app, *keys, ranks=2, simulator=lost, env={"TMPDIR": folder}, status=1, timeout=6)
        assert list(Path(folder).glob("cudasim-nccl-*/lost"))
    assert re.search("error: NCCL has lost a peer.*rank 0", result.stderr)


@pytest.mark.parametrize(("bound", "transport"), [(False, "peers"), (True, "messages")])
def test_the_benchmark_times_the_device_routes(apps, tmp_path, monkeypatch, bound, transport):
    """A rank that sees only its own GPU, as under Slurm's binding, cannot open the other's memory."""
    if bound:
        script = tmp_path / "bind"
        script.write_text('#!/bin/sh\nCUDA_VISIBLE_DEVICES=${OMPI_COMM_WORLD_RANK:-$PMI_RANK} exec "$@"\n')
        script.chmod(0o755)
        command = apps.command
        monkeypatch.setattr(apps, "command", lambda *words, **options: with_prefix(command(*words, **options), script))
    keys = ["allreduce", "sizes=[262144]", "repeats=1"]
    rows = {
        row["algorithm"]: row for row in summary_of(apps, "bench", *keys, ranks=2, simulator=["--devices", 2])["rows"]
    }
    assert (rows["nccl"]["transport"], rows["device_mpi"]["transport"]) == ("nccl", "mpi")
    assert (rows["device_hierarchical"]["transport"], rows["device_hierarchical"]["launches"]) == (transport, 1)


def with_prefix(command, script):
    """Puts the script in front of the app."""
    index = next(i for i, word in enumerate(command) if Path(word).name.startswith("millrace-"))
    return [*command[:index], str(script), *command[index:]]
