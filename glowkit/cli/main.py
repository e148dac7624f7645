"""The `glowkit` command. Each subcommand calls the public function of its name."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import glowkit
from glowkit.cli import datasets, models

# Each command, and the settings classes that its help lists under a heading.
COMMANDS: dict[Any, dict[str, str]] = {
    datasets.curate: {"Settings": "CurationSettings"},
    datasets.samples: {},
    datasets.report: {},
    datasets.export: {},
    models.train: {
        "Settings of emission, in the paper preset": "EmissionSettings",
        "Settings of strength, in the paper preset": "StrengthSettings",
        "Settings of materials, in the paper preset": "SegmenterSettings",
    },
    models.texture: {"Settings": "TextureSettings"},
    models.materials: {"Settings": "MaterialSettings"},
    models.evaluate: {"Settings": "EvaluationSettings"},
    models.test_set: {"Settings": "CaseSettings"},
    models.study: {"Settings": "StudySettings"},
}


class OneLineErrors(TyperGroup):
    """Prints an expected error as one line, without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer exits quietly when a reader such as `head` has seen enough.
        except (glowkit.GlowkitError, OSError) as error:
            typer.echo(f"glowkit: {error}", err=True)
            raise typer.Exit(1) from error


def _listing(sections: dict[str, str]) -> type[TyperCommand]:
    class Command(TyperCommand):
        def format_epilog(self, ctx: Any, formatter: Any) -> None:
            for heading, name in sections.items():
                # pydantic takes longer to import than all the rest of `glowkit --help`.
                from glowkit.core.settings import describe

                with formatter.section(f"{heading} (for --set and --config)"):
                    try:
                        formatter.write_dl(list(describe(getattr(glowkit, name))), col_max=34)
                    except glowkit.GlowkitError as error:
                        formatter.write_text(str(error))

    return Command


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"glowkit {glowkit.__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=OneLineErrors,
    help=glowkit.__doc__,
    epilog="`glowkit COMMAND --help` lists a command's options and settings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The options that come before a command."""


for command, sections in COMMANDS.items():
    app.command(cls=_listing(sections))(command)
