"""The `graphcf` command, and how its failures reach the user."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from graphcf.cli import compare, demo, evaluate, lists, logs, serve, train, tune, update, vectors
from graphcf.core.errors import GraphCFError, was_interrupted
from graphcf.core.resources import limit_library_threads

_COMMANDS = [
    demo.command,
    logs.inspect_command,
    logs.split_command,
    train.command,
    evaluate.command,
    lists.recommend_command,
    lists.similar_command,
    lists.audience_command,
    lists.explain_command,
    update.command,
    vectors.index_command,
    vectors.export_command,
    serve.command,
    compare.command,
    tune.command,
    logs.fetch_command,
]
_INTERRUPTED = 130  # as shells report SIGINT


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        sys.stdout = sys.stdout or io.StringIO()  # a daemon may start us with it closed
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")  # a code page lacks most letters
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()  # so that a full disk is reported here, not lost at exit
            return result
        except BrokenPipeError:
            raise  # the reader has had enough, and click ends quietly
        except BaseException as error:
            if was_interrupted(error):
                click.echo("\nInterrupted.", err=True)
                ctx.exit(_INTERRUPTED)
            if isinstance(error, GraphCFError | OSError) or _is_out_of_memory(error):
                raise click.ClickException(_message(error)) from error
            raise


def _is_out_of_memory(error: BaseException) -> bool:
    on_a_gpu = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    return isinstance(error, (MemoryError, on_a_gpu))


def _message(error: BaseException) -> str:
    from graphcf.core.text import printable

    text = str(error)
    if _is_out_of_memory(error):
        text = f"Out of memory. Use less data or a smaller model. {text}".strip()
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return "\n".join(map(printable, text.split("\n")))  # messages quote the user's data


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="graphcf")
def main() -> None:
    """Turn a log of who interacted with what into top-k recommendations.

    Results go to standard output, and progress to standard error. Start with `graphcf demo`.
    """
    limit_library_threads()
    atexit.register(gc.freeze)  # a last collection over Numba's objects would only delay the exit
