"""How a job of several ranks ends when some of them fail, die or stall."""

import pytest
from conftest import Apps

# Generous: the failures take about four seconds, and what they guard against is waiting for ever.
PATIENCE = 30


class FailingJob(Apps):
    """Starts tests/core/comm/failing_job.cpp in place of an app; `app` is a shell command in which "$0" names it."""

    def command(self, app, *arguments, ranks=None, simulator=()):
        launcher = super().command("", ranks=ranks, simulator=simulator)[:-1]
        return [*launcher, "sh", "-c", app, str(self.bin.parent / "tests/bin/failing_job")]

    def with_fault(self, fault, **options):
        return self.run(f'exec "$0" {fault}', timeout=PATIENCE, **options)


@pytest.fixture
def job(tmp_path):
    runner = FailingJob(tmp_path)
    yield runner
    runner.stop_all()


@pytest.mark.parametrize("ranks", [None, 1, 3])
def test_an_error_on_all_ranks_is_printed_once_without_an_abort(job, ranks):
    stderr = job.with_fault("all_throw", ranks=ranks, status=2).stderr
    assert stderr.count("planted fault") == 1
    assert "error: planted fault\n" in stderr
    assert "MPI_ABORT" not in stderr.upper()


def test_an_error_on_one_rank_ends_the_job_and_names_the_rank(job):
    stderr = job.with_fault("one_throws", ranks=3, status=2).stderr
    assert stderr.count("planted fault") == 1
    assert "planted fault (rank 2 on " in stderr


@pytest.mark.parametrize("fault", ["some_throw", "all_throw_one_late"])
def test_errors_at_different_times_give_one_message(job, fault):
    assert job.with_fault(fault, ranks=4, status=2).stderr.count("planted fault") == 1


def test_a_dead_rank_ends_the_job(job):
    assert job.with_fault("one_dies", ranks=3, status=None).returncode != 0


def test_a_dead_rank_ends_the_job_even_if_the_launcher_does_not_notice(job):
    # The shell outlives the rank that it started, so the launcher sees no process exit.
    result = job.run('"$0" one_dies; exec sleep 100', ranks=3, status=None, timeout=PATIENCE)
    assert result.returncode != 0
    assert result.stderr.count("has died") == 1
    assert "rank 2 (process" in result.stderr


def test_the_watchdog_says_where_ranks_wait_and_lets_them_go_on(job):
    stderr = job.with_fault("one_stalls", ranks=2).stderr
    assert "watchdog: rank 0 on " in stderr
    assert "s for the group of a hierarchical collective" in stderr


@pytest.mark.parametrize(
    ("env", "starts"),
    [
        ({}, False),
        ({"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, False),
        ({"MILLRACE_MPI": "0", "PMI_RANK": "0"}, False),
        ({"MILLRACE_MPI": "1"}, True),
    ],
)
def test_mpi_starts_only_under_a_launcher_or_when_told(job, env, starts):
    job.with_fault("needs_mpi", env=env, status=0 if starts else 2)


def test_tasks_of_srun_that_mpi_cannot_connect_are_refused(job):
    result = job.with_fault("none", env={"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}, status=2)
    assert "srun started 4 tasks, but MPI sees only one" in result.stderr
