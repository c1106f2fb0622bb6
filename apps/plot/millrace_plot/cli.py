"""The command line. A verb is a function from the arguments, and for netCDF files a Source, to a Figure.

A new verb is one call of add_verb or add_file_verb, and a new overview is a function listed in overview.OVERVIEWS.
"""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path

from matplotlib.figure import Figure

from . import dynamics, panels, picture, training, transport
from .atmosphere import climate_overview
from .errors import InputError, RunError
from .field import Field
from .fit import draw_fit
from .overview import overview
from .roofline import draw_roofline
from .source import Source
from .sweep import draw_scaling, draw_sweep
from .text import DEFAULT_ENCODING


def compared(source: Source, arguments: Namespace, read: Callable[[Source], Field]) -> tuple[Field, str]:
    """The field less that of --minus or --minus-member, and words for the heading that say so."""
    field = read(source)
    if arguments.minus is None and arguments.minus_member is None:
        return field, ""
    member = arguments.minus_member or 0
    with closing(Source(arguments.minus or source.path, member)) as other:
        difference = field.minus(read(other))
        if difference is None:
            raise other.error(f'its "{arguments.variable}" has other axes or units than that of {source.path}')
    names = [arguments.minus.name] if arguments.minus is not None else []
    names += [f"member {member}"] if arguments.minus_member is not None else []
    return difference, f"minus {', '.join(names)}"


def draw_map(source: Source, arguments: Namespace) -> Figure:
    record = source.record(arguments.time)
    if arguments.sigma is not None:
        source.require_level_near(arguments.variable, arguments.sigma)
    field, minus = compared(
        source, arguments, lambda one: one.map(arguments.variable, one.record(arguments.time), arguments.sigma)
    )
    figure, (axes,) = picture.new_figure([source.path.name, source.when(arguments.variable, [record]), minus])
    panels.draw_map(axes, field)
    return figure


def draw_section(source: Source, arguments: Namespace) -> Figure:
    def records(one: Source) -> list[int]:
        return [one.record(arguments.time)] if arguments.mean_from is None else one.records_from(arguments.mean_from)

    field, minus = compared(source, arguments, lambda one: one.section(arguments.variable, records(one)))
    figure, (axes,) = picture.new_figure([source.path.name, source.when(arguments.variable, records(source)), minus])
    panels.draw_section(axes, field, logarithmic=arguments.logarithmic)
    return figure


def draw_overview(source: Source, arguments: Namespace) -> Figure:
    return overview(source, source.record(arguments.time))


def draw_climate(source: Source, arguments: Namespace) -> Figure:
    figure = climate_overview(source, source.record(arguments.time))
    if figure is None:
        raise source.error("it lacks the zonal means of a climate; name a run's statistics.file")
    return figure


def make_parser(version: str) -> ArgumentParser:
    parser = ArgumentParser(prog="millrace-plot", description="Draws pictures of Millrace's output files.")
    parser.add_argument("--version", action="version", version=f"millrace-plot {version}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    time_help = "the record, from 0, or from the end if negative (default: the last)"

    def add_file_verb(name: str, draw: Callable[[Namespace], Figure], description: str, file: str) -> ArgumentParser:
        verb = verbs.add_parser(name, help=description, description=description)
        verb.set_defaults(draw=draw)
        verb.add_argument("file", type=Path, metavar="FILE", help=file)
        verb.add_argument("-o", "--output", type=Path, required=True, metavar="PICTURE", help="a .png, .pdf or .svg")
        return verb

    def add_verb(name: str, draw: Callable[[Source, Namespace], Figure], description: str) -> ArgumentParser:
        def open_and_draw(arguments: Namespace) -> Figure:
            with closing(Source(arguments.file, arguments.member)) as source:
                return draw(source, arguments)

        verb = add_file_verb(name, open_and_draw, description, "a netCDF file")
        verb.add_argument("--member", type=int, default=0, metavar="K", help="of an ensemble, from 0 (default: 0)")
        return verb

    verb = add_verb("map", draw_map, "one variable at one time and level")
    verb.add_argument("variable", metavar="VARIABLE")
    verb.add_argument("--time", type=int, metavar="I", help=time_help)
    verb.add_argument(
        "--sigma", type=float, metavar="S", help="the nearest level; Pa on pressure levels (default: lowest)"
    )

    verb = add_verb("section", draw_section, "the zonal mean of one variable")
    verb.add_argument("variable", metavar="VARIABLE")
    when = verb.add_mutually_exclusive_group()
    when.add_argument("--time", type=int, metavar="I", help=time_help)
    when.add_argument("--mean-from", type=float, metavar="DAY", help="average the records from this day on")
    axis = verb.add_mutually_exclusive_group()
    log_help = "a logarithmic vertical axis (default: if the levels crowd at the top)"
    axis.add_argument("--log", dest="logarithmic", action="store_const", const=True, help=log_help)
    axis.add_argument("--linear", dest="logarithmic", action="store_const", const=False, help="a linear one")

    for name in ("map", "section"):
        verb = verbs.choices[name]
        verb.add_argument("--minus", type=Path, metavar="FILE", help="draw the difference from this file")
        verb.add_argument("--minus-member", type=int, metavar="K", help="or from this member, of either file")

    verb = add_verb("overview", draw_overview, "several panels that sum up a run")
    verb.add_argument("--time", type=int, metavar="I", help=time_help)

    verb = add_verb("climate", draw_climate, "the classic four panels of a statistics file")
    verb.add_argument("--time", type=int, metavar="I", help=time_help)

    verb = add_file_verb("loss", training.draw_loss, "the course of a training run", "a .loss.csv file or a loss.out")
    verb.add_argument("--wall-time", action="store_true", help="draw against wall time, not steps")
    add_file_verb("parity", training.draw_parity, "a model against its labels", "the folder of output.reports")
    add_file_verb("dimers", training.draw_dimers, "a model's energy of two atoms", "a .dimers.csv file")
    verb = add_file_verb(
        "thermo", dynamics.draw_thermo, "the course of a molecular dynamics run", "output.thermo or thermo.out"
    )
    verb.add_argument("--steps", action="store_true", help="draw against steps, not time")
    add_file_verb("rdf", dynamics.draw_rdf, "a radial distribution and its partials", "output.rdf or rdf.out")
    add_file_verb("msd", dynamics.draw_msd, "a mean squared displacement and its slope", "output.msd or msd.out")
    add_file_verb("hac", transport.draw_hac, "a thermal conductivity by Green-Kubo", "a hac.out")
    add_file_verb("kappa", transport.draw_kappa, "a thermal conductivity by HNEMD", "a kappa.out")
    add_file_verb("shc", transport.draw_shc, "a spectral heat current", "a shc.out")
    verb = add_file_verb("profile", transport.draw_profile, "temperatures between a source and a sink", "a compute.out")
    verb.add_argument("--groups", type=int, metavar="N", help="how many there are (default: all columns but two)")
    add_file_verb("viscosity", transport.draw_viscosity, "a shear viscosity by Green-Kubo", "a viscosity.out")
    add_file_verb("dos", transport.draw_dos, "a vibrational density of states", "a dos.out")
    add_file_verb("phonons", transport.draw_phonons, "a phonon dispersion", "an omega2.out")
    add_file_verb("fit", draw_fit, "a network over its data", "a table of fit or apply, or a Morse model")

    add_file_verb("roofline", draw_roofline, "kernels under the roofs", "a summary of --profile or of the roofs")
    y_help = "the result (default: the time of a step, a rate, or elapsed_seconds)"
    verb = add_file_verb("sweep", draw_sweep, "a result against a key", "a table of millrace-sweep")
    verb.add_argument("--x", metavar="COLUMN", help="the key (default: the first that was varied)")
    verb.add_argument("--y", metavar="COLUMN", help=y_help)
    verb = add_file_verb("scaling", draw_scaling, "speed-up and efficiency", "a table of millrace-sweep")
    verb.add_argument("--weak", action="store_true", help="the work grew with the ranks or threads")
    verb.add_argument("--x", metavar="COLUMN", help="ranks or threads (default: the first that was varied)")
    verb.add_argument("--y", metavar="COLUMN", help=y_help)
    for name in ("fit", "sweep", "scaling"):
        verbs.choices[name].add_argument(
            "--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="of the table (default: %(default)s)"
        )
    return parser


def parse_arguments(words: list[str], version: str) -> Namespace:
    """By itself, argparse ignores a failure to print the help or the version."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            return make_parser(version).parse_args(words)
    finally:
        data = printed.getvalue().encode()
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError as error:
            raise RunError(f"cannot write to standard output: {error.strerror}") from error


def main(words: list[str], version: str) -> int:
    try:
        arguments = parse_arguments(words, version)
        picture.check_destination(arguments.output, arguments.file)
        picture.save(arguments.draw(arguments), arguments.output)
    except (InputError, RunError, OSError) as error:
        print(f"millrace-plot: {error}", file=sys.stderr)
        return 1 if isinstance(error, RunError) else 2
    return 0
