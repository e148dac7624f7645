"""The `glowkit` command. Each subcommand is a thin call of one public function."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import glowkit
from glowkit.cli import datasets, models

# Returns the settings that a command's help lists, by heading. It runs only for that help.
Defaults = Callable[[], dict[str, "glowkit.Settings"]]

COMMANDS: dict[Callable[..., None], Defaults] = {
    datasets.curate: lambda: {"Settings": glowkit.CurationSettings()},
    datasets.samples: dict,
    datasets.report: dict,
    datasets.export: dict,
    models.train: models.train_defaults,
    models.texture: lambda: {"Settings": glowkit.TextureSettings()},
    models.materials: lambda: {"Settings": glowkit.MaterialSettings()},
    models.evaluate: lambda: {"Settings": glowkit.EvaluationSettings()},
    models.test_set: lambda: {"Settings": glowkit.CaseSettings()},
    models.study: lambda: {"Settings": glowkit.StudySettings()},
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


def _with_settings_in_help(defaults: Defaults) -> type[TyperCommand]:
    class Command(TyperCommand):
        def format_epilog(self, ctx: Any, formatter: Any) -> None:
            for heading, settings in defaults().items():
                # pydantic takes longer to import than all the rest of `glowkit --help`.
                from glowkit.core.settings import describe

                with formatter.section(f"{heading} (for --set and --config)"):
                    formatter.write_dl(list(describe(settings)), col_max=30)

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


for command, defaults in COMMANDS.items():
    app.command(cls=_with_settings_in_help(defaults))(command)
