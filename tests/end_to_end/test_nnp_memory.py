"""Files that do not fit a limit on the address space are refused by name."""

import gzip
import resource

import pytest

FRAME = b"1\nenergy=1 remark=" + b"x" * 10**4 + b"\nSi 0 0 0\n"
LONG_ATOM = b"Si 0 0 0" + b" " * 10**6 + b"\n"
COLUMNS = ",".join(f"c{i}" for i in range(100)).encode()


def limit():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


@pytest.mark.parametrize(
    ("arguments", "head", "body", "complaint"),
    [
        (["fit", "data.train=big"], COLUMNS + b"\n", (b"1," * 99 + b"1\n") * 1000, "no room in memory"),
        (["apply", "model=big", "input=table.csv"], b'{"layers": [\n', b"0," * 10**5 + b"\n", "model is too large"),
        (["predict", "model=nep.txt", "input=big"], b"9000000\n\n", b"Si 0 0 0\n", "9000000 atoms are too many"),
        (["predict", "model=nep.txt", "input=big"], b"2000\n\n", LONG_ATOM, "its text is too large"),
        (["train", "data.train=big", "output.model=new.txt"], b"", FRAME * 100, "frames are too many"),
    ],
    ids=["table", "model", "atoms", "text", "frames"],
)
@pytest.mark.usefixtures("without_asan")
def test_a_file_beyond_the_address_space_is_refused(apps, source, arguments, head, body, complaint):
    if "CUDA" in apps.run("nnp", "--version").stdout:
        pytest.skip("CUDA reserves more address space than the limit")
    for sample in ("md/nep.txt", "fit/table.csv"):
        path = source / "tests/end_to_end/format_1" / sample
        (apps.folder / path.name).symlink_to(path)
    # The members of a gzip file are read as one text.
    (apps.folder / "big").write_bytes(gzip.compress(head) + gzip.compress(body) * 2000)
    # Each thread reserves address space of its own.
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    message = apps.run("nnp", *arguments, env=threads, preexec_fn=limit, status=2).stderr
    assert "big:" in message
    assert complaint in message
