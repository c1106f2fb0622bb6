"""In each app's steady state, copies and messages have streams of their own and the host does not wait between them.

The simulator writes down what is enqueued and waited for. Two pieces of work may overlap on a GPU if no stream, event
or wait of the host orders them.
"""

import pytest
from cuda_runs import needs_simulator
from md_runs import DIAMOND, MODEL
from test_atmosphere_ranks import PRIMITIVE
from test_nnp_train import SHAPE
from work_order import read_order

pytestmark = needs_simulator


def work_of(apps, *command, ranks=None):
    """For each rank."""
    apps.run(*command, ranks=ranks, simulator=["--devices", 2, "--order", "order"])
    files = sorted((apps.folder / "order").iterdir())
    assert len(files) == (ranks or 1)
    return [read_order(file) for file in files]


def named(work, kind, word=""):
    return [piece for piece in work if piece.kind == kind and word in piece.name]


def copies(work, direction, least_bytes=2000):
    return [piece for piece in named(work, "copy", direction) if piece.bytes >= least_bytes]


def assert_apart(transfers, kernels, least):
    assert len(transfers) >= least
    assert not {piece.stream for piece in transfers} & {kernel.stream for kernel in kernels}


def assert_hidden(transfers, kernels, least):
    """Each may run beside one of the kernels."""
    assert_apart(transfers, kernels, least)
    assert [piece for piece in transfers if not any(map(piece.overlaps, kernels))] == []


def longest_run(pieces):
    """The most that the host enqueues between two of its waits."""
    waits = [piece.waits for piece in pieces]
    return max(map(waits.count, set(waits)))


def test_the_atmospheres_records_leave_during_the_next_steps(apps):
    (work,) = work_of(apps, "atmos", "run", *PRIMITIVE, "time.steps=16", "output.every_steps=4", "output.file=out.nc")
    steps = named(work, "kernel", "Stage")
    records = copies(work[: work.index(steps[-1])], "to pinned")
    assert_hidden(records[-12:], steps, least=12)  # Four fields in each record after the first.
    for record in records:
        assert not record.overlaps(named(work[: work.index(record)], "kernel")[-1])  # That kernel may fill it.


@pytest.mark.parametrize("mesh", [[2, 1], [1, 2]])
def test_the_atmospheres_transposes_leave_the_host_free(apps, mesh):
    # Without NCCL the host waits for the mass fixer's sum.
    keys = [*PRIMITIVE, "fixer.mass=false", "time.steps=16", f"parallel.mesh={mesh}"]
    for work in work_of(apps, "atmos", "run", *keys, ranks=2):
        messages = named(work, "message")
        assert_apart(messages, named(work, "kernel"), least=16 * 3 * 2)
        assert longest_run(messages) >= 3 * len(messages) // 17  # Three whole steps.


def test_md_hides_its_ghosts_and_frames_behind_forces(apps):
    case = [f"model={MODEL}", f"structure={DIAMOND}", "replicate=[10,2,2]", "ensemble=nvt", "time.steps=32"]
    for work in work_of(apps, "nnp", "md", *case, "output.every_steps=8", "output.trajectory=t.xyz", ranks=2):
        forces, moves, messages = named(work, "kernel", "Tiles"), named(work, "kernel", "Drift"), named(work, "message")
        assert_apart(messages, named(work, "kernel"), least=32)
        # In each step ghosts come and their forces go back, each a send and a receive at both ends.
        assert sum(any(map(message.overlaps, forces)) for message in messages) >= 32 * 8
        assert longest_run(moves) >= 4
        assert_hidden(copies(work, "to pinned")[1:4], forces, least=3)


def test_a_rebuild_of_the_lists_waits_once(apps):
    case = [f"model={MODEL}", f"structure={DIAMOND}", "replicate=[2,2,2]", "temperature=2000", "neighbors.skin=0.2"]
    (work,) = work_of(apps, "nnp", "md", *case, "time.steps=60")
    kernels = named(work, "kernel")
    starts = [i for i, kernel in enumerate(kernels) if "wrap" in kernel.name][1:]
    waits = [named(kernels[i:], "kernel", "StageOfTiles")[0].waits - kernels[i].waits for i in starts]
    # One more for each array that must grow.
    assert len(waits) >= 5 and waits.count(1) >= len(waits) - 2, waits


def test_predict_copies_one_batch_while_it_evaluates_another(apps, shared):
    (work,) = work_of(apps, "nnp", "predict", f"model={MODEL}", f"input={shared}/data/potential/mlearn_Si_train.xyz.xz")
    kernels, uploads, downloads = named(work, "kernel", "tiles"), copies(work, "pinned to"), copies(work, "to pinned")
    # The first two batches allocate.
    assert_hidden(uploads[2:], kernels, least=2)
    assert_hidden(downloads[1:-1], kernels, least=2)
    assert [piece.waits for piece in uploads[2:]] == [piece.waits for piece in downloads[2:]]


def test_training_streams_its_frames_and_sums_its_gradients_beside_its_kernels(apps, shared):
    case = [f"data.train={shared}/data/potential/mlearn_Si_test.xyz.xz", *SHAPE, "optimizer.device_memory=1e-6"]
    case += ["optimizer.kind=adam", "optimizer.batch=2", "optimizer.steps=1"]
    for work in work_of(apps, "nnp", "train", *case, ranks=2):
        begins, ends = named(work, "kernel", "BeginBatch"), named(work, "kernel", "EndBatch")
        epoch = work[work.index(begins[0]) : work.index(ends[-1])]
        assert_hidden(copies(epoch, "pinned to"), named(epoch, "kernel"), least=8)
        assert_apart(named(epoch, "message"), named(epoch, "kernel"), least=len(begins))
        assert [piece.waits for piece in begins] == [piece.waits for piece in ends]


def test_fit_sums_its_gradients_without_the_host(apps):
    case = ["data.train=morse", "optimizer.kind=adam", "optimizer.steps=30"]
    for work in work_of(apps, "nnp", "fit", *case, ranks=2):
        assert_apart(named(work, "message"), named(work, "kernel"), least=30)
        assert longest_run(named(work, "kernel", "narrow_gradients")) == 20  # between two looks at the error


@pytest.mark.parametrize(("keys", "ranks"), [([], None), (["devices=2"], None), (["ensemble.rule=max"], 2)])
def test_images_and_results_travel_while_the_networks_run(apps, source, keys, ranks):
    digits = source / "apps/bnn/cases/digits"
    models = [str(digits / f"member{number}.onnx") for number in (1, 2)]
    case = [f"models={models}", f"images={digits}/images.npy.gz", "batch=100", *keys]
    for work in work_of(apps, "bnn", "infer", *case, ranks=ranks):
        networks = named(work, "kernel", "convolve")
        steady = work[work.index(networks[len(networks) // 4]) : work.index(networks[-len(networks) // 4])]
        between_gpus = named(steady, "message") + copies(steady, "device0 to device1", 1)
        assert_hidden(copies(steady, "pinned to") + copies(steady, "to pinned", 1), networks, least=8)
        assert_hidden(between_gpus, networks, least=4 if keys else 0)
