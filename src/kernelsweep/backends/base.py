"""What a backend decides."""

from typing import Protocol

from kernelsweep.config.settings import DeviceKind


class Backend(Protocol):
    """A kernel language. Derive from this class, and set `name`, `device` and `template`.

    A backend works on text alone, so none of its code runs in the judge.
    """

    name: str
    """Also the subfolder in which a folder of kernels keeps this language's files."""
    device: DeviceKind
    """Where its kernels run: `cuda` or `cpu`."""
    template: str
    """The prompt, as Jinja text. It may extend `task.md.jinja`, or a built-in backend's template."""
    suffix: str = ".py"
    """Of its files in a folder of kernels."""
    compile_error: str | None = None
    """A regular expression for how its compiler's exceptions start, such as `CompilationError: `.
    A kernel that raises such an exception is a `compile_error`, even in the middle of a call."""
    binaries: tuple[str, ...] = ()
    """Globs, from the worker's home folder, for the GPU code that it compiles there."""
    late_compile_note: str | None = None
    """For a language that compiles at the first call: what `compile_kernel` tells the agent about that."""

    def as_python(self, kernel: str) -> str:
        """The Python file that builds and loads a kernel, and defines `ModelNew`."""
        return kernel
